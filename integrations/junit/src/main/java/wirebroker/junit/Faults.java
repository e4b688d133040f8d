package wirebroker.junit;

import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** The faults of one run of a cluster. */
public final class Faults {
  private record Status(long id, long hits, List<String> warnings) {}

  private final HttpApi api;
  // The broker forgets a fault once it is removed.
  private final Map<Long, Long> finalHitsById = new HashMap<>();

  Faults(HttpApi api) {
    this.api = api;
  }

  public Fault add(FaultSpec spec) {
    Status added = api.call("POST", "/faults", spec.fields).as(Status.class);
    return new Fault(this, added.id(), added.warnings());
  }

  /** Removes every fault. */
  public synchronized void clear() {
    for (Status removed : api.call("DELETE", "/faults", Map.of()).as(Status[].class)) {
      finalHitsById.put(removed.id(), removed.hits());
    }
  }

  synchronized long hits(long id) {
    return finalHitsById.containsKey(id) ? finalHitsById.get(id) : hitsFrom("GET", id);
  }

  synchronized void remove(long id) {
    finalHitsById.computeIfAbsent(id, absent -> hitsFrom("DELETE", id));
  }

  private long hitsFrom(String method, long id) {
    return api.call(method, "/faults/" + id, Map.of()).as(Status.class).hits();
  }
}
