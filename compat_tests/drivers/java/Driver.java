import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.reflect.InvocationTargetException;
import java.nio.charset.StandardCharsets;
import java.util.Collections;
import java.util.HashMap;
import java.util.Map;
import java.util.regex.Pattern;
import org.apache.kafka.common.errors.ApiException;
import org.apache.kafka.common.protocol.Errors;

/** The driver for Apache Kafka's Java client: the request loop. */
public final class Driver {
    private static final ObjectMapper JSON = new ObjectMapper();
    private static final Pattern WORD_START = Pattern.compile("_(.)");

    private final Map<Integer, Object> handles = new HashMap<>();

    public static void main(String[] args) throws Exception {
        var driver = new Driver();
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = input.readLine()) != null; ) {
            Map<String, Object> reply;
            try {
                reply = Collections.singletonMap("result", driver.perform(JSON.readTree(line)));
            } catch (InvocationTargetException error) {
                reply = failure(error.getCause());
            } catch (RuntimeException error) {
                reply = failure(error);
            }
            System.out.writeBytes(JSON.writeValueAsBytes(reply));
            System.out.println();
        }
        System.exit(0);
    }

    private Object perform(JsonNode request) throws ReflectiveOperationException {
        int handle = request.get("handle").asInt();
        String op = request.get("op").asText();
        if (op.equals("open")) {
            handles.put(handle, open(request));
            return null;
        }
        Object target = handles.get(handle);
        String method = WORD_START.matcher(op).replaceAll(word -> word.group(1).toUpperCase());
        return target.getClass().getDeclaredMethod(method, JsonNode.class).invoke(target, request);
    }

    private Object open(JsonNode settings) {
        return switch (settings.get("kind").asText()) {
            case "producer" -> new ProducerHandle(
                    settings, (ConsumerHandle) handles.get(settings.get("consumer").asInt(-1)));
            case "consumer" -> new ConsumerHandle(settings);
            case "admin" -> new AdminHandle(settings);
            default -> throw new IllegalArgumentException("unknown kind in " + settings);
        };
    }

    static Map<String, Object> connection(JsonNode settings) {
        int backoffMs = settings.get("backoff_ms").asInt();
        return new HashMap<>(Map.of(
                "bootstrap.servers", settings.get("bootstrap").asText(),
                "client.id", settings.get("client_id").asText(),
                "reconnect.backoff.ms", backoffMs,
                "reconnect.backoff.max.ms", 10 * backoffMs,
                "retry.backoff.ms", backoffMs));
    }

    static Map<String, Object> failure(Throwable error) {
        var described = new HashMap<String, Object>();
        var message = new StringBuilder();
        for (Throwable cause = error; cause != null; cause = cause.getCause()) {
            message.append(cause).append('\n');
            if (cause instanceof ApiException) {
                described.put("code", Errors.forException(cause).code());
            }
        }
        described.put("message", message.toString());
        return Map.of("error", described);
    }
}
