package wirebroker.junit;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.FieldNamingPolicy;
import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import com.google.gson.TypeAdapter;
import com.google.gson.stream.JsonReader;
import com.google.gson.stream.JsonToken;
import com.google.gson.stream.JsonWriter;
import java.io.IOException;
import java.util.Base64;

/** The HTTP API's JSON: names in snake case, bytes as text or base64, and headers as pairs. */
final class Json {
  private static final TypeAdapter<byte[]> BYTES = new BytesAdapter().nullSafe();

  static final Gson GSON =
      new GsonBuilder()
          .setFieldNamingPolicy(FieldNamingPolicy.LOWER_CASE_WITH_UNDERSCORES)
          .serializeNulls()
          .registerTypeAdapter(byte[].class, BYTES)
          .registerTypeAdapter(Header.class, new HeaderAdapter())
          .create();

  private Json() {}

  private static final class BytesAdapter extends TypeAdapter<byte[]> {
    @Override
    public void write(JsonWriter out, byte[] bytes) throws IOException {
      out.beginObject().name("base64").value(Base64.getEncoder().encodeToString(bytes)).endObject();
    }

    @Override
    public byte[] read(JsonReader in) throws IOException {
      if (in.peek() == JsonToken.STRING) {
        return in.nextString().getBytes(UTF_8);
      }
      in.beginObject();
      in.nextName();
      byte[] bytes = Base64.getDecoder().decode(in.nextString());
      in.endObject();
      return bytes;
    }
  }

  private static final class HeaderAdapter extends TypeAdapter<Header> {
    @Override
    public void write(JsonWriter out, Header header) throws IOException {
      BYTES.write(out.beginArray().value(header.name()), header.value());
      out.endArray();
    }

    @Override
    public Header read(JsonReader in) throws IOException {
      in.beginArray();
      var header = new Header(in.nextString(), BYTES.read(in));
      in.endArray();
      return header;
    }
  }
}
