"""Social media: the mood around each hashtag, in count windows."""

import json
import re
import string

from common import read, run

from headrace.common import Types
from headrace.datastream import ReduceFunction

POSITIVE = {"love", "great", "happy", "win", "best"}
NEGATIVE = {"hate", "awful", "sad", "lose", "worst"}
STOP_WORDS = frozenset(["the", "a", "is", "of", "and", "to"])
PUNCTUATION = str.maketrans("", "", string.punctuation)


def sample(count, random):
    words = [*sorted(POSITIVE | NEGATIVE | STOP_WORDS), "Today", "game,", "WOW!", "café", "🎉"]
    for i in range(count):
        text = random.choices(words, k=random.randrange(4, 14))
        text += [f"#Topic{random.randrange(300)}" for _ in range(random.randrange(3))]
        if i % 5 == 0:
            text.append(f"https://t.example/{i:x}")
        yield json.dumps(
            {"id": i, "lang": random.choice(["en", "en", "fr"]), "text": " ".join(text)}
        )


def clean(text):
    text = re.sub(r"https?://\S+", "", text)
    return [w for w in text.lower().translate(PUNCTUATION).split() if w not in STOP_WORDS]


def moods(post):
    words = clean(post["text"])
    score = len(POSITIVE.intersection(words)) - len(set(words) & NEGATIVE)
    for tag in set(re.findall(r"#(\w+)", post["text"])):
        yield tag.lower(), score, 1


class Add(ReduceFunction):
    def reduce(self, value1, value2):
        return value1[0], value1[1] + value2[1], value1[2] + value2[2]


def post_sentiment(env):
    mood = Types.TUPLE([Types.STRING(), Types.INT(), Types.INT()])
    posts = read(env).map(json.loads).filter(lambda post: post.get("lang") == "en")
    totals = posts.flat_map(moods, mood).key_by(lambda m: m[0]).count_window(20).reduce(Add())
    totals.map(lambda m: "#{}: {:+.2f}".format(m[0], m[1] / m[2])).print()  # noqa: UP032


if __name__ == "__main__":
    run(post_sentiment)
