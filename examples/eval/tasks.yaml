# Fifteen small tasks in three families. A model wrote them, with their files, their checks and the one skill.
#
#   refold eval --example --yes
#
# Each family has house rules that an agent can find in its files. warm learns from two tasks of each, and
# every arm is measured on the other three. A check shows a checksum where it would give the answer away.

skills: [skills]

tasks:
  - name: sales-january
    task: Write the revenue of January 2031 to answer.txt.
    workspace: sales
    verify: >-
      test "$(xargs < answer.txt | cksum)" = "2125096375 6" || { echo "answer.txt is wrong"; false; }

  - name: sales-north
    task: Write the revenue of the north region to answer.txt.
    workspace: sales
    verify: >-
      test "$(xargs < answer.txt | cksum)" = "1758678348 6" || { echo "answer.txt is wrong"; false; }

  - name: sales-customer
    task: Write the revenue from customer C12 to answer.txt.
    workspace: sales
    verify: >-
      test "$(xargs < answer.txt | cksum)" = "3737094988 5" || { echo "answer.txt is wrong"; false; }
    heldOut: true

  - name: sales-march
    task: Write the revenue of March 2031 to answer.txt.
    workspace: sales
    verify: >-
      test "$(xargs < answer.txt | cksum)" = "321926559 6" || { echo "answer.txt is wrong"; false; }
    heldOut: true

  - name: sales-south
    task: Write the revenue of the south region in January and February 2031 to answer.txt.
    workspace: sales
    verify: >-
      test "$(xargs < answer.txt | cksum)" = "678419702 6" || { echo "answer.txt is wrong"; false; }
    heldOut: true

  - name: service-add-number
    task: Add the setting maxFiles to the service, with the default 12.
    workspace: service
    verify: >-
      node tools/settings.mjs check &&
      node -e 'import("./src/config.mjs").then(({ config: c }) => assert(c.maxFiles === 12))'

  - name: service-add-flag
    task: Add the setting compress to the service. It is on by default.
    workspace: service
    verify: >-
      node tools/settings.mjs check &&
      node -e 'import("./src/config.mjs").then(({ config: c }) => assert(c.compress === true))'

  - name: service-add-text
    task: Add the setting bucket to the service, with the default "incoming".
    workspace: service
    verify: >-
      node tools/settings.mjs check &&
      node -e 'import("./src/config.mjs").then(({ config: c }) => assert(c.bucket === "incoming"))'
    heldOut: true

  - name: service-rename
    task: Rename the service's setting host to serverName.
    workspace: service
    verify: >-
      node tools/settings.mjs check &&
      node -e 'import("./src/config.mjs").then(({ config: c }) => assert(c.serverName === "localhost" && !("host" in c)))'
    heldOut: true

  - name: service-add-duration
    task: Add the setting idleTimeoutMs to the service, with a default of two minutes.
    workspace: service
    verify: >-
      node tools/settings.mjs check &&
      node -e 'import("./src/config.mjs").then(({ config: c }) => assert(c.idleTimeoutMs === 120000))'
    heldOut: true

  - name: library-patch
    task: Cut the next release of tally.
    workspace: library
    setup: |
      mkdir unreleased
      echo "NaN is skipped." > unreleased/nan.fixed
      echo "CI is quicker." > unreleased/ci.internal
    verify: >-
      test ! -e unreleased && test "$(grep -h . VERSION CHANGELOG.md | cksum)" = "1064589609 95" ||
      { echo "The release is not as it should be"; false; }

  - name: library-minor
    task: Cut the next release of tally.
    workspace: library
    setup: |
      mkdir unreleased
      echo "Large sums keep their precision." > unreleased/big.fixed
      echo "There is a median." > unreleased/median.added
    verify: >-
      test ! -e unreleased && test "$(grep -h . VERSION CHANGELOG.md | cksum)" = "4211541961 140" ||
      { echo "The release is not as it should be"; false; }

  - name: library-major
    task: Cut the next release of tally.
    workspace: library
    setup: |
      mkdir unreleased
      echo "The alias avg is gone." > unreleased/avg.removed
      echo "There is a mode." > unreleased/mode.added
      echo "Negative counts are refused." > unreleased/abs.fixed
    verify: >-
      test ! -e unreleased && test "$(grep -h . VERSION CHANGELOG.md | cksum)" = "4113875848 168" ||
      { echo "The release is not as it should be"; false; }
    heldOut: true

  - name: library-two-fixes
    task: Cut the next release of tally.
    workspace: library
    setup: |
      mkdir unreleased
      echo "Minus zero prints as 0." > unreleased/zero.fixed
      echo "Sparse arrays work." > unreleased/holes.fixed
      echo "The linter is new." > unreleased/lint.internal
    verify: >-
      test ! -e unreleased && test "$(grep -h . VERSION CHANGELOG.md | cksum)" = "309052662 132" ||
      { echo "The release is not as it should be"; false; }
    heldOut: true

  - name: library-mixed
    task: Cut the next release of tally.
    workspace: library
    setup: |
      mkdir unreleased
      echo "A Set can be counted." > unreleased/sets.added
      echo "A Map can be counted." > unreleased/maps.added
      echo "The docs are built in CI." > unreleased/docs.internal
      echo "The input is not changed." > unreleased/copy.fixed
    verify: >-
      test ! -e unreleased && test "$(grep -h . VERSION CHANGELOG.md | cksum)" = "1739207989 167" ||
      { echo "The release is not as it should be"; false; }
    heldOut: true
