"""Education: each learner's moving average over count windows."""

import bisect
from itertools import groupby

from common import read, run

from headrace.common import Types
from headrace.datastream import ProcessWindowFunction

GRADES, CUTS = "FDCBA", [50, 60, 70, 85]


def sample(count, random):
    for _ in range(count):
        answers = "".join(random.choices("10", [7, 3], k=12))
        yield f"learner-{random.randrange(4000)};{random.choice(['maths', 'art'])};{answers}"


def mark(line):
    learner, course, answers = tuple(line.split(";"))
    streak = max((len(list(run)) for right, run in groupby(answers) if right == "1"), default=0)
    return learner, course, 100 * answers.count("1") / len(answers), streak


class Progress(ProcessWindowFunction):
    def process(self, key, context, elements):
        _, _, scores, streaks = zip(*elements, strict=True)
        average = sum(scores) / len(scores)
        grade = GRADES[bisect.bisect(CUTS, average)]
        yield "{learner} {grade} {average:5.1f} {bar}".format(
            learner=key, grade=grade, average=average, bar="#" * max(streaks)
        )


def exam_scores(env):
    marked = Types.TUPLE([Types.STRING(), Types.STRING(), Types.DOUBLE(), Types.INT()])
    marks = read(env).map(mark, marked).key_by(lambda m: m[0])
    marks.count_window(6, 2).process(Progress(), Types.STRING()).print()


if __name__ == "__main__":
    run(exam_scores)
