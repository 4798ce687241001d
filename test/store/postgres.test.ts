import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { sha256 } from "../../src/store/chain.js";
import { putContent } from "../../src/store/content.js";
import { withoutPasswords } from "../../src/store/postgres/url.js";
import { SCHEMA_VERSION } from "../../src/store/schema.js";
import { commitOf, storedEvents } from "../support/commits.js";
import { until } from "../support/files.js";
import { freePort } from "../support/postgres.js";
import { describeWithPostgres } from "../support/with-postgres.js";
import { connections } from "./postgres-connections.js";
import { open } from "./support.js";

/** A network between a store and the test's server. `rule(chunk, link)` says whether the client's bytes pass. */
async function network(url) {
  const links = [];
  const net = { rule: () => true };
  const target = new URL(url);
  const port = Number(target.port);
  const server = createServer((client) => {
    const link = { client, server: connect(port, "127.0.0.1") };
    links.push(link);
    client.on("data", (chunk) => net.rule(chunk, link) && link.server.write(chunk));
    link.server.on("data", (chunk) => (link.cutsReply ? client.destroy() : client.write(chunk)));
    client.on("error", () => {}).on("close", () => link.isSilent || link.server.destroy());
    link.server.on("error", () => {}).on("close", () => client.destroy());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    for (const link of links) link.server.destroy();
    server.close();
  });
  target.port = server.address().port;
  return Object.assign(net, { url: target.href, links });
}

test.each([
  ["postgres://u:pw@h:1/db", "postgres://u@h:1/db"],
  ["see 'postgresql://u:p@s/s#@h/db' now", "see 'postgresql://u@h/db' now"],
  ["postgres://h:5432/db?password=p@w&sslmode=require", "postgres://h:5432/db?sslmode=require"],
  ["--stor=postgres://h/db?user=u&password=pw", "--stor=postgres://h/db?user=u"],
  ["postgres://u@h:5432/db", "postgres://u@h:5432/db"],
])("%s is shown as %s", (text, shown) => {
  expect(withoutPasswords(text)).toBe(shown);
});

describeWithPostgres(
  "a store on a PostgreSQL server",
  (postgres) => {
    test("migrates once when six open an empty database at once, beside the user's own tables", async () => {
      const url = await postgres.newDatabase();
      await postgres.query(url, "CREATE TABLE events (mine text); CREATE TABLE migrations (mine text)");
      const stores = await Promise.all(Array.from({ length: 6 }, () => open(url)));
      await Promise.all(stores.map((store) => store.backend.fleet.enqueue("run")));
      expect(await postgres.query(url, "SELECT * FROM refold.migrations")).toHaveLength(SCHEMA_VERSION);
      await postgres.query(url, "INSERT INTO refold.migrations VALUES (99)");
      await expect(open(url)).rejects.toMatchObject({ code: "store_too_new" });
    });

    test("says at once what is wrong with a URL, and never its password", async () => {
      const good = postgres.urlOf("postgres");
      const cases = [
        [good.replace("s3cr", "s3crX"), "store_unreachable", /Check the user and the password/],
        [postgres.urlOf("absent"), "store_unreachable", /createdb/],
        [good.replace(postgres.port, await freePort()), "store_unreachable", /ECONNREFUSED.*server is up/],
        [good.replace("%2F", "/").replace("%40", "@"), "invalid_input", /Percent-encode/],
        [await postgres.newDatabase("ENCODING LATIN1 TEMPLATE template0"), "store_unsupported", /UTF8/],
      ];
      for (const [url, code, advice] of cases) {
        const error = await open(url).catch((error) => error);
        expect([error.code, error.message]).toEqual([code, expect.stringMatching(advice)]);
        expect(error.message).not.toContain("s3cr");
      }
    });

    test("does not double an append whose acknowledgement was lost", async () => {
      const net = await network(await postgres.newDatabase());
      const store = await open(net.url);
      let sent = 0;
      net.rule = (chunk, link) => {
        if (chunk.includes("only once") && ++sent === 1) link.cutsReply = true;
        return true;
      };
      const commits = [commitOf("a", ["only once", 2]), commitOf("b", [1])];
      await Promise.all(commits.map((commit) => store.append(commit)));
      expect(sent).toBeGreaterThan(1);
      expect([await storedEvents(store, "a"), await storedEvents(store, "b")]).toEqual(
        commits.map((c) => c.events),
      );
    });

    test("waits out a crash of the server, and then has its holds and notices back", async () => {
      const url = await postgres.newDatabase();
      const [store, other] = [await open(url), await open(url)];
      const [lapses, heard] = [[], []];
      store.backend.fleet.onLapse((lapse) => lapses.push(lapse));
      other.listen((notice) => heard.push(notice.stream));
      await store.backend.tryHold("run");

      await postgres.crash();
      await until(() => !store.backend.fleet.isConnected());
      const [appending, stealing] = [store.append(commitOf("a", [1])), other.backend.tryHold("run")];
      await postgres.start();
      await appending;
      expect(await stealing).toBeUndefined();
      expect(lapses).toEqual([{ name: "run", regained: true }]);
      await store.append(commitOf("b", [1]));
      await until(() => heard.includes("b"));
      expect(await storedEvents(other, "a")).toHaveLength(1);
    });

    test("frees the holds and rows of a process that falls silent in mid-commit, and tells it when it is back", async () => {
      const url = await postgres.newDatabase();
      const net = await network(url);
      const [silent, other] = [await open(net.url), await open(url)];
      const lapses = [];
      silent.backend.fleet.onLapse((lapse) => lapses.push(lapse));
      await silent.backend.tryHold("run");
      net.rule = (chunk) => {
        if (!chunk.includes("half sent")) return true;
        net.rule = () => false;
        for (const link of net.links) link.isSilent = true;
        return true;
      };
      const bytes = randomBytes(1_000_000);
      const stale = silent
        .append({ ...commitOf("run", ["half sent"]), also: [putContent(sha256(bytes), bytes)] })
        .catch((error) => error.code);
      const writers =
        "SELECT FROM pg_stat_activity WHERE backend_xid IS NOT NULL AND wait_event = 'ClientRead'";
      await until(async () => (await postgres.query(url, writers)).length > 0);

      await until(() => other.backend.tryHold("run"));
      const commit = commitOf("run", ["replacement"]);
      await other.append(commit);
      net.rule = () => true;
      for (const link of net.links) link.client.destroy();
      expect(await stale).toBe("conflict");
      await until(() => lapses.length > 0);
      expect(lapses).toEqual([{ name: "run", regained: false }]);
      expect(await storedEvents(other, "run")).toEqual(commit.events);
    });

    connections(postgres);
  },
  { own: true },
);
