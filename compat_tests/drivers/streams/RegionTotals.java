import java.io.FileReader;
import java.time.Duration;
import java.util.Properties;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.errors.StreamsUncaughtExceptionHandler.StreamThreadExceptionResponse;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;

/**
 * Joins orders, whose values are "customer:amount", to each customer's region, and writes each
 * region's running total after every order. It runs until its standard input closes.
 */
public class RegionTotals {
    public static void main(String[] args) throws Exception {
        Properties settings = new Properties();
        try (FileReader file = new FileReader(args[0])) {
            settings.load(file);
        }
        settings.put(StreamsConfig.DEFAULT_KEY_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
        settings.put(StreamsConfig.DEFAULT_VALUE_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);

        KafkaStreams streams = new KafkaStreams(topology(args[1], args[2], args[3]), settings);
        streams.setUncaughtExceptionHandler(error -> StreamThreadExceptionResponse.SHUTDOWN_CLIENT);
        streams.start();
        System.in.readAllBytes();
        boolean hasFailed = streams.state().hasStartedOrFinishedShuttingDown();
        System.exit(streams.close(Duration.ofSeconds(60)) && !hasFailed ? 0 : 1);
    }

    static Topology topology(String orders, String customers, String totals) {
        StreamsBuilder builder = new StreamsBuilder();
        KTable<String, String> regions = builder.table(customers, Materialized.as("regions"));
        builder.<String, String>stream(orders)
            // Slow enough for a test to interrupt.
            .peek((id, order) -> LockSupport.parkNanos(Duration.ofMillis(2).toNanos()))
            .selectKey((id, order) -> order.split(":")[0])
            .join(regions, (order, region) -> region + ":" + order.split(":")[1])
            .groupBy((customer, sale) -> sale.split(":")[0])
            .aggregate(() -> "0", RegionTotals::add, Materialized.as("totals"))
            .toStream()
            .to(totals);
        return builder.build();
    }

    static String add(String region, String sale, String total) {
        return Long.toString(Long.parseLong(total) + Long.parseLong(sale.split(":")[1]));
    }
}
