// The child process. It uses no timer, so a test's fake timers cannot hold it up.
"use strict";

const { spawn } = require("node:child_process");
const fs = require("node:fs");
const { tmpdir } = require("node:os");
const { join } = require("node:path");
const { createInterface } = require("node:readline");

const READY_LINE = "wirebroker ready on ";
// With SASL, TLS or ACLs the broker needs a token, and makes one if it was given none.
const MADE_TOKEN = /HTTP needs this token.*: (\S+)/;

class BrokerProcess {
  #child;
  #ended;
  #logFile;
  #finalLog = "";

  /** Resolves to the ready file's content, and `madeToken` if there is one. */
  async start({ command, args, env }) {
    const directory = fs.mkdtempSync(join(tmpdir(), "wirebroker-"));
    try {
      const readyFile = join(directory, "ready.json");
      // A file, since a full pipe would block the broker while this process is busy.
      this.#logFile = fs.openSync(join(directory, "log"), "a+");
      await this.#spawn(command, [...args, `--ready-file=${readyFile}`], env);
      const madeToken = MADE_TOKEN.exec(this.log)?.[1];
      return { ...JSON.parse(fs.readFileSync(readyFile, "utf8")), madeToken };
    } catch (error) {
      await this.stop();
      throw error;
    } finally {
      // Now, so that nothing stays if this process is killed. The log stays open.
      fs.rmSync(directory, { recursive: true, force: true });
    }
  }

  get log() {
    if (this.#logFile === undefined) return this.#finalLog;
    const content = Buffer.alloc(fs.fstatSync(this.#logFile).size);
    fs.readSync(this.#logFile, content, { position: 0 });
    return content.toString();
  }

  async stop() {
    this.#child?.ref();
    this.#child?.kill();
    await this.#ended;
    if (this.#logFile !== undefined) {
      this.#finalLog = this.log;
      fs.closeSync(this.#logFile);
      this.#logFile = undefined;
    }
  }

  #spawn(command, args, env) {
    const child = spawn(command, args, { env, stdio: ["ignore", "pipe", this.#logFile] });
    this.#child = child;
    this.#ended = new Promise((resolve) => child.on("exit", resolve).on("error", resolve));
    return new Promise((resolve, reject) => {
      child.on("error", (cause) => {
        const remedy = "put it on PATH, or name it in WIREBROKER_COMMAND or the command option";
        reject(new Error(`Cannot run "${command}" (${cause.code}): ${remedy}.`, { cause }));
      });
      child.on("exit", (status, signal) => {
        const how = signal ?? `status ${status}`;
        reject(new Error(`"${command}" ended with ${how} before it was ready:\n${this.log}`));
      });
      createInterface(child.stdout).on("line", (line) => {
        if (!line.startsWith(READY_LINE)) return;
        // This process may end without `stop`, and the broker then ends too.
        if (!child.killed) child.unref();
        child.stdout.unref();
        resolve();
      });
    });
  }
}

module.exports = { BrokerProcess };
