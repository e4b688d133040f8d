package wirebroker.junit;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;
import java.nio.charset.CharacterCodingException;

/** Conversions that fail where those of String would put in a replacement character. */
final class Utf8 {
  private Utf8() {}

  static byte[] encode(String text) {
    if (text != null && !UTF_8.newEncoder().canEncode(text)) {
      throw new IllegalArgumentException("The text holds half of a surrogate pair.");
    }
    return text == null ? null : text.getBytes(UTF_8);
  }

  static String decode(byte[] bytes) {
    try {
      return bytes == null ? null : UTF_8.newDecoder().decode(ByteBuffer.wrap(bytes)).toString();
    } catch (CharacterCodingException e) {
      throw new IllegalStateException("This is not UTF-8 text: read it as bytes.", e);
    }
  }
}
