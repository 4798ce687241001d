import { RefoldError } from "../errors.js";
import type { Route } from "../events/model.js";
import type { Settings } from "../events/settings.js";
import type { ModelRequest } from "../state/request.js";
import type { TurnView } from "../state/views/turn.js";
import { type EndpointSettings, habitsOf, type Provider } from "./endpoints.js";
import { type Model, type ModelCall, ModelFailure, type ModelReply } from "./model.js";
import type { HttpTarget } from "./openai.js";

export interface RouterOptions {
  /** Models given as objects. They need no endpoint. */
  objects: Model[];
  providers: Record<string, Provider>;
  /** For the models of no named provider. */
  endpoint: EndpointSettings;
  /** Keys by the name of their variable. */
  keys: Record<string, string | undefined>;
}

export const DEFAULT_KEY = "OPENAI_API_KEY";

/** Knows where each model's name leads, and with which keys. */
export class Router {
  readonly #objects: Map<string, Model>;

  constructor(private readonly options: RouterOptions) {
    this.#objects = new Map(options.objects.map((model) => [model.name, model]));
  }

  /** Makes a model object known by its name, for as long as the engine is open. */
  adopt(model: Model): void {
    this.#objects.set(model.name, model);
  }

  /** The provider that the name starts with. Where the config defines none such, the whole string is the name. */
  providerOf(model: string): string | undefined {
    const prefix = model.slice(0, Math.max(0, model.indexOf("/")));
    return !this.#objects.has(model) && Object.hasOwn(this.options.providers, prefix) ? prefix : undefined;
  }

  hasProvider(name: string): boolean {
    return Object.hasOwn(this.options.providers, name);
  }

  isObject(model: string): boolean {
    return this.#objects.has(model);
  }

  usesDefaultEndpoint(model: string): boolean {
    return !this.#objects.has(model) && this.providerOf(model) === undefined;
  }

  /** The model with each of its keys that is set. */
  routesOf(model: string): Route[] {
    if (this.#objects.has(model)) return [{ model }];
    const names = this.#provider(model)?.keys ?? (this.providerOf(model) ? [] : [DEFAULT_KEY]);
    const keys = names.filter((name) => this.options.keys[name]);
    return keys.length > 0 ? keys.map((key) => ({ model, key })) : [{ model }];
  }

  /** The last two are what the run has learnt. `echoReasoning` overrules the endpoint's settings. */
  target(
    { model, key }: Route,
    settings: Pick<Settings, "endpoint">,
    echoReasoning?: boolean,
    servedBy: TurnView["servedBy"] = {},
  ): HttpTarget {
    const name = this.providerOf(model);
    const {
      baseUrl = settings.endpoint?.url,
      keys: _keys,
      ...chosen
    } = this.#provider(model) ?? (this.options.endpoint as Partial<Provider>);
    if (baseUrl === undefined) {
      throw new RefoldError(
        "model_missing",
        `No server is known for the model ${model}. Give --base-url, or set ${DEFAULT_KEY}.`,
      );
    }
    const sharesServer = (author: string): boolean =>
      name !== undefined || author === model || (servedBy[author] ?? baseUrl) === baseUrl;
    return {
      name: name === undefined ? model : model.slice(name.length + 1),
      baseUrl,
      apiKey: key === undefined ? undefined : this.options.keys[key],
      habits: habitsOf(baseUrl, { ...chosen, ...(echoReasoning !== undefined && { echoReasoning }) }),
      wrote: (author) =>
        !this.#objects.has(author) && this.providerOf(author) === name && sharesServer(author),
    };
  }

  async ask(
    route: Route,
    settings: Settings,
    request: ModelRequest,
    call: ModelCall,
    learnt?: Pick<TurnView, "echoReasoning" | "servedBy">,
  ): Promise<ModelReply> {
    const object = this.#objects.get(route.model);
    if (object) return object.reply(request, call);
    const variables = this.#provider(route.model)?.keys ?? [];
    if (variables.length > 0 && !variables.some((name) => this.options.keys[name])) {
      const provider = this.providerOf(route.model);
      throw new ModelFailure("auth", `The provider ${provider} has no key. Set ${variables.join(" or ")}.`);
    }
    const target = this.target(route, settings, learnt?.echoReasoning[route.model], learnt?.servedBy);
    // The SDK takes longer to load than a command that needs no model takes to run.
    const { streamReply } = await import("./openai.js");
    return streamReply(target, request, call);
  }

  #provider(model: string): Provider | undefined {
    return this.options.providers[this.providerOf(model) ?? ""];
  }
}
