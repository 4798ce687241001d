// Preloaded into the reference server, which would listen on every interface and not say on which port.
import { Server } from "node:net";

const { listen } = Server.prototype;
Server.prototype.listen = function (port, ready) {
  this.once("listening", () => console.error(`bound to ${this.address().port}`));
  return listen.call(this, Number(port), "127.0.0.1", ready);
};
