package wirebroker.junit;

import static com.google.gson.JsonParser.parseString;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static wirebroker.junit.Failures.assertFails;

import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.net.http.HttpResponse.BodyHandlers;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.api.io.TempDir;

class SchemaRegistryTest {
  private static final HttpClient CLIENT =
      HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();
  private static final String ORDER =
      """
      {"type": "record", "name": "Order", "fields": [{"name": "id", "type": "long"}]}\
      """;

  @RegisterExtension
  static final WirebrokerExtension kafka =
      WirebrokerExtension.builder().schemaRegistry().topic("orders", 1).build();

  @Test
  void itsUrlIsAllThatAClientNeedsAndAResetEmptiesIt() throws Exception {
    kafka.registerSchema("a/b é", ORDER);
    assertEquals(parseString("[\"a/b é\"]"), parseString(get("/subjects").body()));
    kafka.reset();
    assertEquals("[]", get("/subjects").body());
  }

  @Test
  void jsonIsEncodedUnderASubjectAndDecodedAgain() {
    int keyId = kafka.registerSchema("k", "\"string\"");
    int id = kafka.registerSchema("v", ORDER);
    String added = "{\"name\": \"n\", \"type\": \"int\", \"default\": 0}";
    kafka.registerSchema("v", ORDER.replace("]", ", " + added + "]"));
    NewRecord order = NewRecord.of("{\"id\": 7}").key("a");

    kafka.produce("orders", order, Encoding.of("v").version(1).keySubject("k"));
    kafka.produce("orders", order, Encoding.ofKeys("k"));
    kafka.produce("orders", NewRecord.of(new byte[] {0, 0, 0, 0, 99, 1}));

    List<StoredRecord> found = kafka.read("orders");
    assertArrayEquals(new byte[] {0, 0, 0, 0, (byte) id, 14}, found.get(0).value());
    assertEquals(
        new Decoded(parseString("{\"id\": 7}"), "v", 1, id, "AVRO", null), found.get(0).decoded());
    var key = new Decoded(parseString("\"a\""), "k", 1, keyId, "AVRO", null);
    assertEquals(key, found.get(0).decodedKey());
    assertEquals(key, found.get(1).decodedKey());
    assertNull(found.get(1).decoded());
    assertTrue(found.get(2).decoded().value().isJsonNull());
    assertEquals("The registry has no schema 99.", found.get(2).decoded().error());
    assertFails("does not fit", () -> kafka.produce("orders", NewRecord.of("1"), Encoding.of("v")));
    assertFails(
        "Only Protobuf", () -> kafka.produce("orders", order, Encoding.of("v").message("Order")));
  }

  @Test
  void aSchemaHasItsFileTypeAndReferences(@TempDir Path files) throws Exception {
    Path file = Files.writeString(files.resolve("order.avsc"), "\uFEFF" + ORDER + "\r\n");
    assertEquals(
        kafka.registerSchema("order", NewSchema.of(file)), kafka.registerSchema("o", ORDER));
    var orders = NewSchema.of("{\"type\": \"array\", \"items\": \"Order\"}").type("AVRO");
    assertFails("Order", () -> kafka.registerSchema("orders", orders));

    int listId = kafka.registerSchema("orders", orders.reference("Order", "order:1"));
    int id = kafka.registerSchema("text", NewSchema.of("{\"type\": \"string\"}").type("JSON"));

    assertEquals("[" + listId + "]", get("/subjects/order/versions/1/referencedby").body());
    var stored = parseString(get("/schemas/ids/" + id).body()).getAsJsonObject();
    assertEquals("JSON", stored.get("schemaType").getAsString());
    assertFails("absent.avsc", () -> NewSchema.of(files.resolve("absent.avsc")));
  }

  @Test
  void aFaultFailsTheRequestsThatItMatches() throws Exception {
    FaultSpec spec = FaultSpec.of("SchemaRegistry");
    Fault other = kafka.faults().add(spec.status(500).method("POST"));
    Fault fault = kafka.faults().add(spec.status(503).path("/subj*").times(1));

    assertEquals(200, get("/config").statusCode());
    assertEquals(503, get("/subjects").statusCode());
    assertEquals(200, get("/subjects").statusCode());
    assertEquals(List.of(0L, 1L), List.of(other.hits(), fault.hits()));
  }

  @Test
  void withAclsItNeedsTheToken() throws Exception {
    Cluster secured =
        WirebrokerExtension.builder()
            .schemaRegistry()
            .setting(
                "authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer")
            .build();
    try {
      var request = HttpRequest.newBuilder(URI.create(secured.schemaRegistryUrl() + "/subjects"));
      assertEquals(401, CLIENT.send(request.build(), BodyHandlers.discarding()).statusCode());
      secured.registerSchema("v", ORDER);
      request.header("Authorization", "Bearer " + secured.httpToken());
      assertEquals("[\"v\"]", CLIENT.send(request.build(), BodyHandlers.ofString()).body());
    } finally {
      secured.stop();
    }
  }

  private static HttpResponse<String> get(String path) throws IOException, InterruptedException {
    var request = HttpRequest.newBuilder(URI.create(kafka.schemaRegistryUrl() + path));
    return CLIENT.send(request.build(), BodyHandlers.ofString());
  }
}
