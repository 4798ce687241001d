import { paragraphs } from "./step.js";

const NAMED_PATHS = 20;

function listed(paths: string[]): string {
  const more = paths.length - NAMED_PATHS;
  return paths.slice(0, NAMED_PATHS).join(", ") + (more > 0 ? `, and ${more} more` : "");
}

export function workspaceMoved(folder: string, lostCalls: string[], unstored: string[]): string {
  return paragraphs(
    `The run has moved to another machine. The workspace is now ${folder}, rebuilt from the last snapshot. Background processes did not come along.`,
    lostCalls.length > 0 &&
      `This was still running on the lost machine: ${listed(lostCalls)}. Its outcome is unknown, and its file changes are gone. Whatever it did outside the workspace may have happened, so check before you repeat it.`,
    unstored.length > 0 &&
      `Snapshots do not hold these, so they are missing here: ${listed(unstored)}. Make them again if you need them.`,
  );
}

export function projectMoved(old: string, folder: string): string {
  return `The workspace has been moved from ${old} to ${folder}, with all its files. Use the new path wherever you would use the old one.`;
}

export function childChangesClash(child: string, paths: string[]): string {
  return `The sub-agent ${child} worked in a copy of the workspace. Its changes have been brought over, except to these paths, which changed here too and are left as they are: ${listed(paths)}.`;
}
