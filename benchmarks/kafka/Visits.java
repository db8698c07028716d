import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.serialization.SimpleStringSchema;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectReader;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectWriter;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;

/** The job of visits.py on Flink's Java API, with POJOs and object reuse. */
public class Visits extends KeyedProcessFunction<String, Visits.Payment, String> {
    public static class Payment { public String id, card, merchant, country, amount, status; public long ts; }
    public static class Visit { public String card, amount; public long count; }

    static final ObjectReader READER = new ObjectMapper().readerFor(Payment.class);
    static final ObjectWriter WRITER = new ObjectMapper().writerFor(Visit.class);

    transient ValueState<Long> count;

    public void open(OpenContext context) {
        count = getRuntimeContext().getState(new ValueStateDescriptor<>("count", Types.LONG));
    }

    public void processElement(Payment payment, Context context, Collector<String> out) throws Exception {
        Long before = count.value();
        Visit visit = new Visit();
        visit.card = payment.card;
        visit.amount = payment.amount;
        visit.count = before == null ? 1 : before + 1;
        count.update(visit.count);
        out.collect(WRITER.writeValueAsString(visit));
    }

    public static void main(String[] args) throws Exception {
        Configuration config = new Configuration();
        config.setString("execution.checkpointing.dir", "file://" + args[3]);
        config.setString("pipeline.object-reuse", "true");
        StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment(config);
        env.setParallelism(1);
        env.enableCheckpointing(1000);
        KafkaSource<String> source = KafkaSource.<String>builder()
            .setBootstrapServers(args[0])
            .setTopics(args[1])
            .setStartingOffsets(OffsetsInitializer.earliest())
            .setBounded(OffsetsInitializer.latest())
            .setValueOnlyDeserializer(new SimpleStringSchema())
            .setProperty("max.poll.records", "2000")
            .build();
        KafkaSink<String> sink = KafkaSink.<String>builder()
            .setBootstrapServers(args[0])
            .setRecordSerializer(KafkaRecordSerializationSchema.<String>builder()
                .setTopic(args[2])
                .setValueSerializationSchema(new SimpleStringSchema())
                .build())
            .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
            .setTransactionalIdPrefix(args[2])
            .setProperty("transaction.timeout.ms", "600000")
            // The batches are as large as headrace's, which is quicker than Java's default.
            .setProperty("batch.size", "262144")
            .build();
        env.fromSource(source, WatermarkStrategy.noWatermarks(), "payments")
            .map(line -> READER.<Payment>readValue(line), Types.POJO(Payment.class))
            .keyBy(payment -> payment.card)
            .process(new Visits())
            .sinkTo(sink);
        env.execute("visits");
    }
}
