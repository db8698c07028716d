// Runs patterns on Flink's CEP library. record.py writes the input and reads what this prints.

import java.nio.file.*;
import java.time.Duration;
import java.util.*;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.cep.CEP;
import org.apache.flink.cep.functions.*;
import org.apache.flink.cep.nfa.aftermatch.AfterMatchSkipStrategy;
import org.apache.flink.cep.pattern.Pattern;
import org.apache.flink.cep.pattern.conditions.IterativeCondition;
import org.apache.flink.streaming.api.datastream.*;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.Collector;

public class RecordPatterns {
    // An event is "INPUT TIME LETTER".
    static long time(String event) { return Long.parseLong(event.split(" ")[1]); }

    // "ab" fits those letters. "ab<x" also needs a letter unlike the last one that step x has taken.
    static class Letters extends IterativeCondition<String> {
        final String[] parts;

        Letters(String text) { parts = text.split("<"); }

        public boolean filter(String event, Context<String> context) throws Exception {
            String letter = event.split(" ")[2], last = null;
            if (parts.length > 1) {
                for (String each : context.getEventsForPattern(parts[1])) last = each.split(" ")[2];
            }
            return parts[0].contains(letter) && !letter.equals(last);
        }
    }

    static class Report extends PatternProcessFunction<String, String>
            implements TimedOutPartialMatchHandler<String> {
        final int number;

        Report(int number) { this.number = number; }

        void print(String what, Map<String, List<String>> match) {
            StringJoiner steps = new StringJoiner(" ");
            String input = null;
            for (var step : match.entrySet()) {
                for (String event : step.getValue()) {
                    steps.add(step.getKey() + time(event));
                    input = event.split(" ")[0];
                }
            }
            System.out.println(what + "|" + number + "|" + input + "|" + steps);
        }

        public void processMatch(Map<String, List<String>> match, Context c, Collector<String> out) {
            print("matches", match);
        }

        public void processTimedOutMatch(Map<String, List<String>> match, Context c) {
            print("timeouts", match);
        }
    }

    static AfterMatchSkipStrategy skip(String[] call) {
        switch (call.length > 2 ? call[2] : "no_skip") {
            case "skip_to_next": return AfterMatchSkipStrategy.skipToNext();
            case "skip_past_last_event": return AfterMatchSkipStrategy.skipPastLastEvent();
            case "skip_to_first": return AfterMatchSkipStrategy.skipToFirst(call[3]);
            case "skip_to_last": return AfterMatchSkipStrategy.skipToLast(call[3]);
            default: return AfterMatchSkipStrategy.noSkip();
        }
    }

    static Pattern<String, String> parse(String text) {
        Pattern<String, String> p = null;
        for (String part : text.split(", ")) {
            String[] call = part.split(" ");
            p = switch (call[0]) {
                case "begin" -> Pattern.<String>begin(call[1], skip(call));
                case "next" -> p.next(call[1]);
                case "followed_by" -> p.followedBy(call[1]);
                case "followed_by_any" -> p.followedByAny(call[1]);
                case "not_next" -> p.notNext(call[1]);
                case "not_followed_by" -> p.notFollowedBy(call[1]);
                case "where" -> p.where(new Letters(call[1]));
                case "or_" -> p.or(new Letters(call[1]));
                case "until" -> p.until(new Letters(call[1]));
                case "within" -> p.within(Duration.ofMillis(Long.parseLong(call[1])));
                case "one_or_more" -> p.oneOrMore();
                case "times_or_more" -> p.timesOrMore(Integer.parseInt(call[1]));
                case "times" -> call.length == 2
                        ? p.times(Integer.parseInt(call[1]))
                        : p.times(Integer.parseInt(call[1]), Integer.parseInt(call[2]));
                case "optional" -> p.optional();
                case "greedy" -> p.greedy();
                case "consecutive" -> p.consecutive();
                case "allow_combinations" -> p.allowCombinations();
                default -> throw new IllegalArgumentException(part);
            };
        }
        return p;
    }

    // Each line of the file is "PATTERN|INPUT|INPUT|...". An event's time is its place in its input.
    public static void main(String[] arguments) throws Exception {
        StreamExecutionEnvironment env = StreamExecutionEnvironment.createLocalEnvironment(1);
        List<String> lines = Files.readAllLines(Path.of(arguments[0]));
        for (int number = 0; number < lines.size(); number++) {
            String[] fields = lines.get(number).split("\\|");
            List<String> events = new ArrayList<>();
            for (int input = 1; input < fields.length; input++) {
                for (int at = 0; at < fields[input].length(); at++) {
                    events.add((input - 1) + " " + at + " " + fields[input].charAt(at));
                }
            }
            DataStream<String> stream = env.fromData(events).assignTimestampsAndWatermarks(
                    WatermarkStrategy.<String>noWatermarks().withTimestampAssigner((e, t) -> time(e)));
            var keyed = DataStreamUtils.reinterpretAsKeyedStream(
                    stream, e -> e.split(" ")[0], Types.STRING);
            CEP.pattern(keyed, parse(fields[0])).process(new Report(number), Types.STRING);
        }
        env.execute();
    }
}
