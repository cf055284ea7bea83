// A courier as a colony, following docs/protocol.md. From this folder:
//
//   export COURIER_TOKEN=$(openssl rand -hex 16)
//   node colony.mjs &
//   colony run book --kilos 2 --key order-17
import { createHash, randomUUID, timingSafeEqual } from "node:crypto";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const { COURIER_TOKEN, PORT = 8001 } = process.env;
if (!COURIER_TOKEN) {
  console.error("Set COURIER_TOKEN, here and for the router.");
  process.exit(2);
}

const MAX_KILOS = 30;
const PRICE_HOLDS_MS = 60 * 60 * 1000;
// A real colony commits the key with the booking, so that a restart forgets neither.
const bookings = new Map();

const ok = (result, more) => [200, { status: "ok", result, ...more }];
const error = (status, code, message) => [status, { status: "error", error: { code, message } }];
const digest = (text) => createHash("sha256").update(text).digest();

function quote({ input, attachments }) {
  const country = attachments?.address?.data?.country;
  if (!country) return error(422, "evidence_missing", "The address needs a country.");
  const price = (country === "NO" ? 4 : 9) * Math.ceil(input.kilos) + 10;
  return ok({ price }, { valid_until: new Date(Date.now() + PRICE_HOLDS_MS).toISOString() });
}

function book({ input }, key) {
  if (!key) return error(400, "invalid_input", "A booking needs an Idempotency-Key.");
  if (!bookings.has(key)) {
    bookings.set(key, { kilos: input.kilos, parcel: bookings.size + 1, id: randomUUID() });
  }
  const { kilos, parcel, id } = bookings.get(key);
  if (kilos !== input.kilos) return error(409, "idempotency_conflict", "Use a new key.");
  return ok({ parcel }, { evidence_id: id });
}

const intents = new Map(Object.entries({ quote, book }));

async function answer(request) {
  const given = digest(request.headers.authorization ?? "");
  if (!timingSafeEqual(given, digest(`Bearer ${COURIER_TOKEN}`))) {
    return error(401, "unauthenticated", "Send the colony's token.");
  }
  const body = await json(request).catch(() => null);
  if (!body?.input) return error(400, "invalid_input", "Send JSON with `intent` and `input`.");
  const serve = intents.get(body.intent);
  if (!serve) return error(404, "not_found", "There is no such intent.");
  if (!(body.input.kilos <= MAX_KILOS)) {
    return error(400, "invalid_input", `A parcel weighs at most ${MAX_KILOS} kilos.`);
  }
  return serve(body, request.headers["idempotency-key"]);
}

const server = createServer(async (request, response) => {
  const [status, reply] = await answer(request).catch(() =>
    error(502, "forge_failed", "The courier failed."),
  );
  response.writeHead(status, { "Content-Type": "application/json" }).end(JSON.stringify(reply));
});
server.listen(PORT, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
