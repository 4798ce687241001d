/** A disk whose power can be cut: ext4 on a loop image. The image has only what the file system has written out. */
import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, renameSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

const run = (program, ...args) => promisify(execFile)(program, args);

/** A command's wrapper outlives refold, and has its spool folder as an argument. */
function isInUse(folder) {
  return readdirSync("/proc").some((pid) => {
    try {
      return /^\d+$/.test(pid) && readFileSync(`/proc/${pid}/cmdline`, "utf8").includes(`${folder}/`);
    } catch {
      return false;
    }
  });
}

export async function mountDisk(folder) {
  const image = `${folder}.img`;
  const mount = () => run("mount", "-o", "loop", image, folder);
  const unmount = async () => {
    while (isInUse(folder)) await sleep(20);
    await run("umount", folder);
  };
  mkdirSync(folder);
  await run("mkfs.ext4", "-q", "-E", "lazy_itable_init=0,lazy_journal_init=0", image, "1G");
  await mount();
  return {
    boots: 0,
    sync: () => run("sync", "-f", folder),
    unmount,
    /** The disk comes back without the pages that were only in memory. */
    async cutPower() {
      while (isInUse(folder)) await sleep(20);
      // A copy that a write-back ran into shows no one instant.
      for (let written = 0; written !== statSync(image).mtimeMs; ) {
        written = statSync(image).mtimeMs;
        await run("cp", "--sparse=always", image, `${image}.cut`);
      }
      await unmount();
      renameSync(`${image}.cut`, image);
      await mount();
      this.boots += 1;
    },
  };
}

/** Why the power cannot be cut on this machine, if it cannot. */
export async function obstacleToPowerCuts() {
  if (process.platform !== "linux" || process.getuid() !== 0)
    return "It mounts a loop image, which takes root on Linux.";
  const root = mkdtempSync(join(tmpdir(), "refold-torture-"));
  try {
    await (await mountDisk(join(root, "disk"))).unmount();
    return undefined;
  } catch (error) {
    return `It needs mkfs.ext4, loop devices and the right to mount. ${error.message.trim()}`;
  } finally {
    rmSync(root, { recursive: true, force: true });
  }
}
