package wirebroker.junit;

import com.google.gson.JsonElement;

/**
 * A key or value in the schema registry's wire format, as JSON. If it cannot be decoded, {@code
 * error} says why, the value is JSON's null, and the rest may be null.
 */
public record Decoded(
    JsonElement value,
    String subject,
    Integer version,
    Integer schemaId,
    String schemaType,
    String error) {}
