/**
 * Frames the inspector, and hands it the relay's messages once it says that it listens.
 * The frame gets no referrer, since this page's address holds the token.
 */
export function relayPage(inspectorUrl: string): string {
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="referrer" content="no-referrer">
<title>refold in the Stately Inspector</title>
<link rel="icon" href="data:,">
<style>
  :root { color-scheme: light dark; font: 14px system-ui, sans-serif; }
  body { margin: 0; height: 100vh; display: flex; flex-direction: column; }
  p { margin: 0; padding: 6px 12px; }
  iframe { flex: 1; border: 0; }
</style>
<p role="status"></p>
<iframe title="Stately Inspector"></iframe>
<script type="module">
  const frame = document.querySelector("iframe");
  const pending = [];
  let inspectorOrigin;
  let feed = "Following refold.";

  function update() {
    document.querySelector("p").textContent = inspectorOrigin
      ? feed
      : "Waiting for Stately's page, which needs the internet. refold ui works offline.";
    if (!inspectorOrigin) return;
    for (const message of pending.splice(0)) frame.contentWindow.postMessage(message, inspectorOrigin);
  }

  addEventListener("message", ({ source, origin, data }) => {
    if (source !== frame.contentWindow || data?.type !== "@statelyai.connected") return;
    inspectorOrigin = origin;
    update();
  });
  frame.src = ${JSON.stringify(inspectorUrl)};

  const socket = new WebSocket("ws://" + location.host + "/" + location.search);
  socket.onmessage = ({ data }) => {
    pending.push(JSON.parse(data));
    update();
  };
  socket.onclose = ({ wasClean }) => {
    feed = wasClean ? "refold has finished. A reload would empty this page." : "The connection to refold was lost.";
    update();
  };
  update();
</script>
</html>
`;
}
