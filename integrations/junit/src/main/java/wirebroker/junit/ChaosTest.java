package wirebroker.junit;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;
import org.junit.jupiter.api.TestTemplate;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.parallel.Execution;
import org.junit.jupiter.api.parallel.ExecutionMode;

/**
 * In place of {@code @Test}: runs the test calmly, and then under schedules of faults that are
 * aimed at the calm run's requests, until one fails it. Each run has its own reset, {@code
 * BeforeEach} and {@code AfterEach}. The class needs one {@link WirebrokerExtension}.
 *
 * <p>With {@code -Dwirebroker.chaos.seed=N}, only that schedule follows the calm run.
 */
@Documented
@Target({ElementType.METHOD, ElementType.ANNOTATION_TYPE})
@Retention(RetentionPolicy.RUNTIME)
@TestTemplate
@ExtendWith(ChaosRuns.class)
@Execution(ExecutionMode.SAME_THREAD) // Each run depends on the outcome of the last.
public @interface ChaosTest {
  /** How many schedules, from 1 to 1,000. Their seeds count from 1. */
  int value() default 20;
}
