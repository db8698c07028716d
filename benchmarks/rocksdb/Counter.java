import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple4;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.file.src.FileSource;
import org.apache.flink.connector.file.src.reader.TextLineInputFormat;
import org.apache.flink.core.fs.Path;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;

/** A counter for each bidder, on Flink's Java API: Counter INPUT KEY=VALUE... */
public class Counter {
    static Tuple4<Long, Long, Long, Long> parse(String line) {
        String[] fields = line.split(",");
        return Tuple4.of(
            Long.parseLong(fields[0]), Long.parseLong(fields[1]),
            Long.parseLong(fields[2]), Long.parseLong(fields[3]));
    }

    static class EveryTenthBid
            extends KeyedProcessFunction<Long, Tuple4<Long, Long, Long, Long>, String> {
        private transient ValueState<Long> seen;

        @Override
        public void open(OpenContext context) {
            seen = getRuntimeContext().getState(new ValueStateDescriptor<>("seen", Types.LONG));
        }

        @Override
        public void processElement(
                Tuple4<Long, Long, Long, Long> bid, Context context, Collector<String> out)
                throws Exception {
            Long before = seen.value();
            long now = before == null ? 1 : before + 1;
            seen.update(now);
            if (now % 10 == 0 && bid.f1 % 1000 == 0) {
                out.collect("= " + bid.f1 + " " + now);
            }
        }
    }

    public static void main(String[] arguments) throws Exception {
        Configuration configuration = new Configuration();
        for (int n = 1; n < arguments.length; n++) {
            String[] setting = arguments[n].split("=", 2);
            configuration.setString(setting[0], setting[1]);
        }
        var env = StreamExecutionEnvironment.getExecutionEnvironment(configuration);
        var source = FileSource.forRecordStreamFormat(new TextLineInputFormat(), new Path(arguments[0]));
        env.fromSource(source.build(), WatermarkStrategy.noWatermarks(), "bids")
            .map(Counter::parse, Types.TUPLE(Types.LONG, Types.LONG, Types.LONG, Types.LONG))
            .keyBy(bid -> bid.f1, Types.LONG)
            .process(new EveryTenthBid())
            .print();
        env.execute("counter");
    }
}
