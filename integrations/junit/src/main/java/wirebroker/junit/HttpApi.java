package wirebroker.junit;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.joining;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.URI;
import java.net.URLEncoder;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpRequest.BodyPublishers;
import java.net.http.HttpResponse;
import java.net.http.HttpResponse.BodyHandlers;
import java.util.Map;

/** Calls to the broker's HTTP API. */
final class HttpApi {
  private record Refusal(String error, String message) {}

  private final BrokerProcess broker;
  private final HttpClient client =
      HttpClient.newBuilder()
          .version(HttpClient.Version.HTTP_1_1)
          .proxy(HttpClient.Builder.NO_PROXY)
          .build();

  HttpApi(BrokerProcess broker) {
    this.broker = broker;
  }

  Reply call(String method, String path, Map<String, ?> fields) {
    boolean hasBody = method.equals("POST");
    String target = broker.addresses.httpUrl() + "/api" + path + (hasBody ? "" : query(fields));
    byte[] body = hasBody ? Utf8.encode(Json.GSON.toJson(fields)) : new byte[0];
    HttpRequest request =
        HttpRequest.newBuilder(URI.create(target))
            .header("Authorization", "Bearer " + broker.token)
            .method(method, BodyPublishers.ofByteArray(body))
            .build();
    HttpResponse<byte[]> response;
    try {
      response = client.send(request, BodyHandlers.ofByteArray());
    } catch (IOException e) {
      throw new UncheckedIOException(
          "No reply to " + method + " " + path + ". The broker's log:\n" + broker.log(), e);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new IllegalStateException("Interrupted in " + method + " " + path, e);
    }
    var reply = new Reply(response.body());
    if (response.statusCode() >= 400) {
      Refusal refusal = reply.as(Refusal.class);
      throw new ClusterException(refusal.error(), refusal.message(), response.statusCode());
    }
    return reply;
  }

  /** For a path or a query. */
  static String escape(Object value) {
    return URLEncoder.encode(value.toString(), UTF_8).replace("+", "%20");
  }

  private static String query(Map<String, ?> fields) {
    String query =
        fields.entrySet().stream()
            .filter(field -> field.getValue() != null)
            .map(field -> escape(field.getKey()) + "=" + escape(field.getValue()))
            .collect(joining("&"));
    return query.isEmpty() ? "" : "?" + query;
  }
}
