// A receiver that verifies each webhook and prints it. Reads PORT and WEBHOOK_SECRET.
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { inspect } from "node:util";
import { Webhook } from "standardwebhooks";

const webhook = new Webhook(process.env.WEBHOOK_SECRET);

createServer(async (request, response) => {
  try {
    const { type, data } = webhook.verify(await text(request), request.headers);
    // Unlike JSON.stringify, this copes with any depth of nesting.
    console.log(
      "verified",
      type,
      inspect(data.patch ?? data.row ?? data, { breakLength: Infinity }),
    );
    response.writeHead(204).end();
  } catch (error) {
    response.writeHead(400, { "content-type": "text/plain" }).end(error.message);
  }
}).listen(Number(process.env.PORT), "127.0.0.1");
