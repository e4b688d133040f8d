package wirebroker.junit;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.Map;

/** A schema to register. Each method changes this schema, and returns it. */
public final class NewSchema {
  final Map<String, Object> fields = new HashMap<>();
  private final Map<String, String> references = new LinkedHashMap<>();

  private NewSchema(String text) {
    fields.put("schema", text);
    fields.put("references", references);
  }

  public static NewSchema of(String text) {
    return new NewSchema(text);
  }

  /** From a file in UTF-8, with or without a byte order mark. */
  public static NewSchema of(Path file) {
    try {
      return of(Files.readString(file).replaceFirst("^\uFEFF", ""));
    } catch (IOException e) {
      throw new UncheckedIOException("Cannot read " + file + " as UTF-8 text: " + e, e);
    }
  }

  /** AVRO, PROTOBUF or JSON. Otherwise it follows from the text. */
  public NewSchema type(String type) {
    fields.put("schema_type", type);
    return this;
  }

  /** Where a name that it imports is registered: a subject, or "subject:version". */
  public NewSchema reference(String name, String subject) {
    references.put(name, subject);
    return this;
  }
}
