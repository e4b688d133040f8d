import java.util.Scanner;
import org.apache.avro.Schema;
import org.apache.avro.SchemaCompatibility;

/** Reads a reader's schema and a writer's, a line each, and prints whether they are compatible. */
public class AvroVerdicts {
  public static void main(String[] arguments) {
    Scanner lines = new Scanner(System.in);
    while (lines.hasNextLine()) {
      Schema reader = new Schema.Parser().parse(lines.nextLine());
      Schema writer = new Schema.Parser().parse(lines.nextLine());
      System.out.println(
          SchemaCompatibility.checkReaderWriterCompatibility(reader, writer).getType());
    }
  }
}
