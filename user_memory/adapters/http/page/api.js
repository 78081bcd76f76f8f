// Signing in, and calling the HTTP API as the user whom the token reaches.
// Addresses are relative, so that the page also works under a proxy's path.

const TOKEN = "user-memory-token";

/** Who is signed in, as /v1/me gives it. */
export const me = {};

export class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

async function send(method, address, body, headers = {}) {
  const token = sessionStorage.getItem(TOKEN) ?? localStorage.getItem(TOKEN) ?? "";
  let response;
  try {
    response = await fetch(address, {
      method,
      headers: { authorization: `Bearer ${token}`, "content-type": "application/json", ...headers },
      body: body && JSON.stringify(body),
    });
  } catch {
    throw new ApiError("The server does not answer. Check that it is running, then try again.", 0);
  }
  if (response.ok) return response;
  const failure = await response.json().catch(() => ({}));
  throw new ApiError(failure.error ?? `The server answered ${response.status}.`, response.status);
}

function addressOf(path, query = {}) {
  const pairs = Object.entries(query)
    .filter(([, value]) => value !== undefined && value !== "")
    .map(([name, value]) => [name, name === "where" ? JSON.stringify(value) : value]);
  return `v1/users/${encodeURIComponent(me.user_id)}${path}?${new URLSearchParams(pairs)}`;
}

const json = (response) => response.json();

export const api = {
  get: (path, query) => send("GET", addressOf(path, query)).then(json),
  post: (path, body = {}) => send("POST", addressOf(path), body).then(json),
  put: (path, body) => send("PUT", addressOf(path), body).then(json),
  patch: (path, body) => send("PATCH", addressOf(path), body).then(json),
  file: (path, query) => send("GET", addressOf(path, query)).then((response) => response.blob()),
  /** Get a page of a list, the latest item first. */
  latest: (path, query) => api.get(path, query).then((items) => items.reverse()),
};

export const memoryPath = (id) => `/memories/${encodeURIComponent(id)}`;

/** Exchange the one-time code of `user-memory ui` for a token that all tabs can use. */
export async function redeem(code) {
  const { token } = await send("POST", "page/sign-in", null, { "sign-in-code": code }).then(json);
  sessionStorage.removeItem(TOKEN);
  localStorage.setItem(TOKEN, token);
}

/** Find out who is signed in. A typed token outlives the server, so only this tab keeps it. */
export async function signIn(typedToken) {
  if (typedToken) {
    if (/[^ -~]/.test(typedToken)) throw new ApiError("That is not a token.", 401);
    sessionStorage.setItem(TOKEN, typedToken);
  }
  Object.assign(me, await send("GET", "v1/me").then(json));
}

export function signOut() {
  sessionStorage.removeItem(TOKEN);
  localStorage.removeItem(TOKEN);
  location.reload();
}
