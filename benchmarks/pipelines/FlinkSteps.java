import static org.apache.flink.table.api.Expressions.$;

import java.time.Duration;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.*;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.cep.CEP;
import org.apache.flink.cep.pattern.Pattern;
import org.apache.flink.cep.pattern.conditions.SimpleCondition;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;
import org.apache.flink.util.Collector;

/** The jobs of steps.py, on Flink's CEP library, its process functions and its temporal join. */
public class FlinkSteps {
    static DataStream<String> patterns(DataStream<FlinkPipelines.Payment> payments) {
        var pattern = Pattern.<FlinkPipelines.Payment>begin("declined")
            .where(SimpleCondition.of(p -> p.status.equals("declined")))
            .followedBy("large")
            .where(SimpleCondition.of(p -> Double.parseDouble(p.amount) > 400))
            .within(Duration.ofMinutes(10));
        return CEP.pattern(payments.keyBy(p -> p.card), pattern).select(
            match -> match.get("declined").get(0).id + "," + match.get("large").get(0).id, Types.STRING);
    }

    /** Flink has no such step, so this is the usual function. It does less: it waits for no watermark. */
    static class FirstInAMinute extends KeyedProcessFunction<String, FlinkPipelines.Payment, String> {
        transient ValueState<Boolean> seen;

        public void open(OpenContext context) {
            seen = getRuntimeContext().getState(new ValueStateDescriptor<>("seen", Types.BOOLEAN));
        }

        public void processElement(FlinkPipelines.Payment p, Context ctx, Collector<String> out) throws Exception {
            if (seen.value() == null) {
                seen.update(true);
                ctx.timerService().registerEventTimeTimer(p.ts + 60_000);
                out.collect(p.id + "," + p.amount);
            }
        }

        public void onTimer(long timestamp, OnTimerContext ctx, Collector<String> out) {
            seen.clear();
        }
    }

    static DataStream<String> temporal(DataStream<FlinkPipelines.Payment> payments) {
        var tables = StreamTableEnvironment.create(payments.getExecutionEnvironment());
        var declines = tables.fromDataStream(
            payments.filter(p -> p.status.equals("declined")), $("merchant"), $("ts"), $("t").rowtime());
        tables.createTemporarySystemFunction("declines", declines.createTemporalTableFunction($("t"), $("merchant")));
        tables.createTemporaryView("payments", tables.fromDataStream(payments, $("id"), $("merchant"), $("t").rowtime()));
        var pairs = tables.sqlQuery(
            "SELECT p.id, d.ts FROM payments p, LATERAL TABLE (declines(p.t)) d WHERE p.merchant = d.merchant");
        return tables.toDataStream(pairs).map(row -> row.getField(0) + "," + row.getField(1), Types.STRING);
    }

    static DataStream<String> job(String name, DataStream<FlinkPipelines.Payment> payments) {
        return switch (name) {
            case "patterns" -> patterns(payments);
            case "repeats" -> payments.keyBy(p -> p.id).process(new FirstInAMinute());
            default -> temporal(payments);
        };
    }
}
