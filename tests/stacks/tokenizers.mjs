// node tokenizers.mjs MODULES FOLDER: encodes a JSON list of texts from standard input.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const [modules, folder] = process.argv.slice(2);
const { Tokenizer } = createRequire(`${modules}/`)("@huggingface/tokenizers");
const read = file => JSON.parse(readFileSync(file, "utf8"));
const tokenizer = new Tokenizer(read(`${folder}/tokenizer.json`), read(`${folder}/tokenizer_config.json`));
const results = read(0).map(text => {
  const { ids } = tokenizer.encode(text);
  return [ids, ids.length ? tokenizer.decode(ids) : ""];
});
process.stdout.write(JSON.stringify(results));
