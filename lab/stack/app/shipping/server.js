// Quotes the cost of delivery, from a file of rates.
const fs = require("node:fs/promises");
const { openSync } = require("node:fs");
const express = require("express");
const metrics = require("prom-client");

metrics.collectDefaultMetrics();
const duration = new metrics.Histogram({
  name: "http_request_duration_seconds",
  help: "Duration of HTTP requests.",
  labelNames: ["method", "route", "status_code"],
});
const log = (level, msg, more) => console.log(JSON.stringify({ level, time: new Date(), msg, ...more }));
const app = express();

app.get("/healthz", (request, response) => response.send("ok"));
app.get("/metrics", async (request, response) => {
  response.type(metrics.register.contentType).send(await metrics.register.metrics());
});

app.use((request, response, next) => {
  const end = duration.startTimer({ method: request.method });
  response.on("finish", () => end({ route: request.route?.path ?? "other", status_code: response.statusCode }));
  next();
});

app.get("/quote", async (request, response, next) => {
  try {
    // The bug: the customs form of a parcel for abroad is never closed.
    if (request.query.country) openSync(`${__dirname}/rates.json`);
    const rates = JSON.parse(await fs.readFile(`${__dirname}/rates.json`));
    response.json({ cost: rates.base + rates.perItem * Number(request.query.items) });
  } catch (error) {
    next(error);
  }
});

app.use((error, request, response, next) => {
  log("error", "request failed", { path: request.path, err: { message: error.message, stack: error.stack } });
  response.status(500).json({ error: "internal" });
});

app.listen(8000, () => log("info", "listening on 8000")).keepAliveTimeout = 65_000;
