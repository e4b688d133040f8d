package example;

import static org.junit.jupiter.api.Assertions.assertEquals;

import org.junit.jupiter.api.Test;
import wirebroker.junit.Fault;
import wirebroker.junit.FaultSpec;

class BillingFaultsTest extends KafkaTestBase {
  @Test
  void anOrderIsBilledOnceThoughItsInvoiceIsRefusedAtFirst() {
    FaultSpec refusal = FaultSpec.of("Produce").topic("invoices").error("NOT_ENOUGH_REPLICAS");
    Fault fault = kafka.faults().add(refusal.times(2));

    kafka.produce("orders", "ada", "tea");
    kafka.waitForGroup("billing");

    assertEquals(2, fault.hits());
    assertEquals(1, kafka.read("invoices").size());
  }
}
