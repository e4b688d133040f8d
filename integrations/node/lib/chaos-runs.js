// Runs a test's body calmly, and then under schedules of faults.
"use strict";

const SEED_VARIABLE = "WIREBROKER_CHAOS_SEED";
const MAX_SCHEDULES = 1000;
const MAX_INT32 = 2 ** 31 - 1;

/** `resetCount()` is how many resets of the cluster have begun. */
function underChaos(cluster, resetCount, body, options = {}) {
  if (typeof body !== "function" || typeof options !== "object" || options === null) {
    throw new TypeError("It takes a function and options: underChaos(body, { schedules: 20 }).");
  }
  const { schedules = 20, runTimeoutMs = 30_000, ...unknown } = options;
  const [misspelt] = Object.keys(unknown);
  if (misspelt !== undefined) throw new TypeError(`There is no option "${misspelt}".`);
  checkNumber('"schedules"', schedules, MAX_SCHEDULES);
  checkNumber('"runTimeoutMs"', runTimeoutMs, MAX_INT32);

  // No named parameter, which jest would take for a `done` callback.
  return async (...args) => {
    const seeds = seedsToRun(schedules);
    let ownResets = resetCount();
    // A runner that times a test out goes on to the next, and cannot stop this function.
    const requireSoleUse = () => {
      if (resetCount() === ownResets) return;
      throw new Error(
        "The cluster was reset during a chaos test: by its body, or by another test.",
      );
    };
    const call = (...request) => {
      requireSoleUse();
      return cluster.call(...request);
    };
    const run = async (faults, explain) => {
      requireSoleUse();
      ownResets++;
      await cluster.reset();
      await call("POST", "/chaos/schedule", { faults });
      try {
        await withTimeout(() => body(...args), runTimeoutMs);
      } catch (failure) {
        throw explain ? await explain(failure) : failure;
      }
      await call("DELETE", "/chaos");
    };

    await run([]);
    const calmCodes = new Set((await call("GET", "/findings")).map(({ code }) => code));
    for (const seed of seeds) {
      const { kind, faults } = await call("GET", "/chaos/schedule", { seed });
      await run(faults, async (cause) => {
        const message = cause?.message ?? cause;
        const lines = [
          `It passed calmly, and failed under chaos seed ${seed} (${kind}): ${message}`,
          ...(await whatHappened(call, calmCodes).catch((error) => [
            `What happened is unknown: ${error.message}`,
          ])),
          `Replay it with ${SEED_VARIABLE}=${seed}`,
        ];
        return new Error(lines.join("\n"), { cause });
      });
    }
  };
}

function seedsToRun(schedules) {
  const seed = process.env[SEED_VARIABLE]?.trim();
  if (!seed) return Array.from({ length: schedules }, (_, index) => index + 1);
  return [checkNumber(SEED_VARIABLE, /^\d+$/.test(seed) ? Number(seed) : seed, MAX_INT32)];
}

function checkNumber(name, value, most) {
  if (Number.isInteger(value) && value >= 1 && value <= most) return value;
  throw new RangeError(`${name} is a whole number from 1 to ${most}, not ${value}.`);
}

/** The runner's own timeout could not say which seed made the test hang. */
async function withTimeout(action, ms) {
  let timer;
  const expiry = new Promise((_, reject) => {
    timer = setTimeout(() => reject(new Error(`A run took over ${ms} ms (runTimeoutMs).`)), ms);
  });
  try {
    await Promise.race([action(), expiry]);
  } finally {
    clearTimeout(timer);
  }
}

async function whatHappened(call, calmCodes) {
  const { events } = await call("DELETE", "/chaos");
  const findings = (await call("GET", "/findings")).filter(({ code }) => !calmCodes.has(code));
  return [
    "What happened:",
    ...events.map((each) => `    ${each.description} (client '${each.client_id}').`),
    ...(events.length ? [] : ["    No fault hit a request, so the test may be flaky without any."]),
    ...findings.map(({ code, message }) => `Finding ${code}: ${message}`),
  ];
}

module.exports = { underChaos };
