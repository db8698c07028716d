import java.math.BigDecimal;
import java.time.Duration;
import java.time.LocalDate;
import java.util.*;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.serialization.SimpleStringEncoder;
import org.apache.flink.api.common.state.*;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.file.sink.FileSink;
import org.apache.flink.connector.file.src.FileSource;
import org.apache.flink.connector.file.src.reader.TextLineInputFormat;
import org.apache.flink.core.fs.Path;
import org.apache.flink.metrics.Counter;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.*;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.streaming.api.functions.windowing.ProcessWindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.*;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The jobs of jobs.py on Flink's Java API, with POJOs and object reuse: JOB INPUT OUTPUT CHECKPOINTS. */
public class FlinkPipelines {
    public static class Device { public String os; public int version; }
    public static class Payment { public String id, card, merchant, country, amount, status, note; public long ts; public Device device; }
    public static class Flat { public String id, card, country, os, day; public boolean large; }

    static final Logger LOG = LoggerFactory.getLogger("payments");
    static final ObjectReader READER = new ObjectMapper().readerFor(Payment.class);
    static final ObjectWriter WRITER = new ObjectMapper().writerFor(Flat.class);

    static String flattened(Payment p) throws Exception {
        Flat f = new Flat();
        f.id = p.id;
        f.card = p.card;
        f.country = p.country.toLowerCase(Locale.ROOT);
        f.os = p.device.os;
        f.day = LocalDate.ofEpochDay(p.ts / 86_400_000).toString();
        f.large = Double.parseDouble(p.amount) > 400;
        return WRITER.writeValueAsString(f);
    }

    static class FirstOnly extends KeyedProcessFunction<String, Payment, String> {
        transient ValueState<Boolean> seen;

        public void open(OpenContext context) {
            ValueStateDescriptor<Boolean> descriptor = new ValueStateDescriptor<>("seen", Types.BOOLEAN);
            descriptor.enableTimeToLive(StateTtlConfig.newBuilder(Duration.ofHours(1)).build());
            seen = getRuntimeContext().getState(descriptor);
        }

        public void processElement(Payment p, Context ctx, Collector<String> out) throws Exception {
            if (seen.value() == null) {
                seen.update(true);
                out.collect(p.id + "," + p.card + "," + p.amount);
            }
        }
    }

    static class Balance extends KeyedProcessFunction<String, Payment, String> {
        transient ValueState<BigDecimal> total;

        public void open(OpenContext context) {
            total = getRuntimeContext().getState(new ValueStateDescriptor<>("total", Types.BIG_DEC));
        }

        public void processElement(Payment p, Context ctx, Collector<String> out) throws Exception {
            BigDecimal before = total.value();
            BigDecimal now = (before == null ? BigDecimal.ZERO : before).add(new BigDecimal(p.amount));
            total.update(now);
            out.collect(p.card + "," + now);
        }
    }

    static class Velocity extends KeyedProcessFunction<String, Payment, String> {
        transient ListState<Long> times;
        transient Counter checked;

        public void open(OpenContext context) {
            times = getRuntimeContext().getListState(new ListStateDescriptor<>("times", Types.LONG));
            checked = getRuntimeContext().getMetricGroup().counter("checked");
        }

        public void processElement(Payment p, Context ctx, Collector<String> out) throws Exception {
            checked.inc();
            LOG.debug("checking {}", p.id);
            List<Long> recent = new ArrayList<>();
            for (long ts : times.get()) if (ts > p.ts - 60_000) recent.add(ts);
            recent.add(p.ts);
            times.update(recent);
            if (recent.size() >= 3) out.collect(p.id + "," + recent.size());
        }
    }

    static class Visits extends KeyedProcessFunction<String, Payment, String> {
        transient ValueState<Long> count;

        public void open(OpenContext context) {
            count = getRuntimeContext().getState(new ValueStateDescriptor<>("count", Types.LONG));
        }

        public void processElement(Payment p, Context ctx, Collector<String> out) throws Exception {
            Long before = count.value();
            long now = before == null ? 1 : before + 1;
            count.update(now);
            out.collect(p.card + "," + now);
        }
    }

    static class Declines implements AggregateFunction<Payment, long[], long[]> {
        public long[] createAccumulator() { return new long[2]; }
        public long[] add(Payment p, long[] c) { c[0]++; if (p.status.equals("declined")) c[1]++; return c; }
        public long[] getResult(long[] c) { return c; }
        public long[] merge(long[] a, long[] b) { return new long[] {a[0] + b[0], a[1] + b[1]}; }
    }

    static class Labelled extends ProcessWindowFunction<long[], String, String, TimeWindow> {
        public void process(String key, Context ctx, Iterable<long[]> counts, Collector<String> out) {
            for (long[] c : counts) out.collect(key + "," + ctx.window().getEnd() + "," + c[0] + "," + c[1]);
        }
    }

    static class Leaders extends ProcessWindowFunction<Payment, String, String, TimeWindow> {
        public void process(String country, Context ctx, Iterable<Payment> payments, Collector<String> out) {
            Set<String> cards = new HashSet<>();
            Map<String, Long> counts = new HashMap<>();
            for (Payment p : payments) {
                cards.add(p.card);
                counts.merge(p.merchant, 1L, Long::sum);
            }
            counts.entrySet().stream()
                .sorted(Map.Entry.<String, Long>comparingByValue().reversed().thenComparing(Map.Entry.comparingByKey()))
                .limit(3)
                .forEach(e -> out.collect(country + "," + ctx.window().getEnd() + "," + cards.size() + "," + e.getKey() + "," + e.getValue()));
        }
    }

    static DataStream<Payment> inEventTime(DataStream<Payment> payments) {
        return payments.assignTimestampsAndWatermarks(WatermarkStrategy
            .<Payment>forBoundedOutOfOrderness(Duration.ofSeconds(2)).withTimestampAssigner((p, ts) -> p.ts));
    }

    public static void main(String[] args) throws Exception {
        Configuration config = new Configuration();
        config.setString("execution.checkpointing.dir", "file://" + args[3]);
        config.setString("pipeline.object-reuse", "true");
        config.setString("taskmanager.memory.managed.size", "512 mb");
        if (args[0].equals("on_disk")) {
            config.setString("state.backend.type", "rocksdb");
            config.setString("execution.checkpointing.incremental", "true");
        }
        StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment(config);
        env.setParallelism(1);
        env.enableCheckpointing(5000);
        DataStream<Payment> payments = env
            .fromSource(FileSource.forRecordStreamFormat(new TextLineInputFormat(), new Path(args[1])).build(),
                WatermarkStrategy.noWatermarks(), "payments")
            .map(line -> READER.<Payment>readValue(line), Types.POJO(Payment.class));
        DataStream<String> results = switch (args[0]) {
            case "reshape" -> payments.filter(p -> p.status.equals("ok")).map(FlinkPipelines::flattened);
            case "dedup" -> payments.keyBy(p -> p.id).process(new FirstOnly());
            case "balance" -> payments.keyBy(p -> p.card).process(new Balance());
            case "velocity" -> payments.keyBy(p -> p.card).process(new Velocity());
            case "on_disk" -> payments.keyBy(p -> p.card).process(new Visits());
            case "patterns", "repeats", "temporal" -> FlinkSteps.job(args[0], inEventTime(payments));
            case "sliding" -> inEventTime(payments).keyBy(p -> p.merchant)
                .window(SlidingEventTimeWindows.of(Duration.ofMinutes(10), Duration.ofSeconds(20)))
                .aggregate(new Declines(), new Labelled());
            default -> inEventTime(payments).keyBy(p -> p.country)
                .window(TumblingEventTimeWindows.of(Duration.ofMinutes(1))).process(new Leaders());
        };
        results.sinkTo(FileSink.forRowFormat(new Path(args[2]), new SimpleStringEncoder<String>()).build());
        env.execute(args[0]);
    }
}
