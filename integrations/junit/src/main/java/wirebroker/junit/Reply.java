package wirebroker.junit;

import com.google.gson.JsonElement;
import com.google.gson.JsonParser;

/** The body of a reply from the HTTP API. */
public final class Reply {
  private final byte[] body;

  Reply(byte[] body) {
    this.body = body;
  }

  /** JSON's null if there is no content. A number keeps all its digits. */
  public JsonElement json() {
    return JsonParser.parseString(Utf8.decode(body));
  }

  /** The JSON as a record or array, in which {@code clientId} stands for {@code client_id}. */
  public <T> T as(Class<T> type) {
    return Json.GSON.fromJson(Utf8.decode(body), type);
  }

  /** For a file, such as a snapshot. */
  public byte[] bytes() {
    return body.clone();
  }
}
