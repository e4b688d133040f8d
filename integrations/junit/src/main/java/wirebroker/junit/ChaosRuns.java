package wirebroker.junit;

import static org.junit.platform.commons.support.AnnotationSupport.findAnnotation;

import java.util.List;
import java.util.Objects;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.extension.ExtensionConfigurationException;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.junit.jupiter.api.extension.TestTemplateInvocationContext;
import org.junit.jupiter.api.extension.TestTemplateInvocationContextProvider;

/** Gives JUnit the runs of a {@link ChaosTest}, each once the last has passed. */
final class ChaosRuns implements TestTemplateInvocationContextProvider {
  static final String SEED_PARAMETER = "wirebroker.chaos.seed";
  private static final int MAX_SCHEDULES = 1000;

  @Override
  public boolean supportsTestTemplate(ExtensionContext context) {
    return findAnnotation(context.getTestMethod(), ChaosTest.class).isPresent();
  }

  @Override
  public Stream<TestTemplateInvocationContext> provideTestTemplateInvocationContexts(
      ExtensionContext context) {
    return Stream.iterate(ChaosRun.calm(seeds(context)), Objects::nonNull, ChaosRun::next)
        .map(run -> run.makeCurrentIn(context));
  }

  private static List<Integer> seeds(ExtensionContext context) {
    int count = findAnnotation(context.getTestMethod(), ChaosTest.class).orElseThrow().value();
    if (count < 1 || count > MAX_SCHEDULES) {
      throw new ExtensionConfigurationException(
          "@ChaosTest takes 1 to %d schedules, not %d.".formatted(MAX_SCHEDULES, count));
    }
    String seed = context.getConfigurationParameter(SEED_PARAMETER).orElse("").strip();
    if (seed.isEmpty()) {
      return IntStream.rangeClosed(1, count).boxed().toList();
    }
    if (!seed.matches("0*[1-9]\\d{0,8}")) {
      throw new ExtensionConfigurationException(
          "%s is a whole number from 1 to 999999999, not '%s'.".formatted(SEED_PARAMETER, seed));
    }
    return List.of(Integer.valueOf(seed));
  }
}
