// Reads one Responses stream with the official SDK's helper, and prints its events and its text.
import process from "node:process";
import OpenAI from "openai";

const [baseURL, model, input] = process.argv.slice(2);
const stream = new OpenAI({ baseURL, apiKey: "unused", maxRetries: 0 }).responses.stream({ model, input });
const events = [];
for await (const event of stream) events.push(structuredClone(event));
const { output } = await stream.finalResponse();
console.log(JSON.stringify([events, output.at(-1).content[0].text]));
