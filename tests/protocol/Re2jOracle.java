import com.google.re2j.Pattern;
import com.google.re2j.PatternSyntaxException;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.Scanner;

/** Reads a pattern and texts from each line, in hex. Prints "invalid", or a digit for each text. */
public class Re2jOracle {
    public static void main(String[] arguments) {
        for (Scanner lines = new Scanner(System.in); lines.hasNextLine(); ) {
            List<String> fields = Arrays.stream(lines.nextLine().split(",", -1))
                .map(hex -> new String(HexFormat.of().parseHex(hex), StandardCharsets.UTF_8))
                .toList();
            StringBuilder verdict = new StringBuilder();
            try {
                Pattern pattern = Pattern.compile(fields.get(0));
                fields.stream().skip(1).forEach(text -> verdict.append(pattern.matches(text) ? 1 : 0));
            } catch (PatternSyntaxException invalid) {
                verdict.append("invalid");
            }
            System.out.println(verdict);
        }
    }
}
