import { readFileSync, writeFileSync } from "node:fs";
import { PAGE, withFreshDiagrams } from "./diagrams.js";

writeFileSync(PAGE, withFreshDiagrams(readFileSync(PAGE, "utf8")));
