// This opencode plugin marks a checkpoint at each prompt. contain -P writes it, and defines the constant "contain".
import { execFile } from "node:child_process";

// runHook resolves to what the user must be told, if anything.
function runHook(prompt) {
  return new Promise((resolve, reject) => {
    const done = (error, output) => (error ? reject(error) : resolve(output));
    const hook = execFile(contain, ["checkpoint", "--hook"], done);
    hook.stdin.on("error", () => {}); // the hook's own result says what went wrong
    hook.stdin.end(JSON.stringify({ prompt }));
  }).then((output) => output && JSON.parse(output).systemMessage);
}

export const ContainCheckpoints = async ({ client }) => ({
  // An exception here would fail the prompt.
  "chat.message": async ({ sessionID }, { parts }) => {
    const mark = async () => {
      const session = await client.session.get({ path: { id: sessionID } });
      const typed = parts.filter((part) => !part.synthetic);
      if (session.data?.parentID || typed.length === 0) {
        return ""; // the agent wrote this prompt, in the middle of the user's turn
      }
      return runHook(typed.map((part) => part.text ?? "").join(" "));
    };
    const message = await mark().catch((error) => `contain: no checkpoint was made for this prompt: ${error.message}`);
    if (message) {
      await client.tui.showToast({ body: { message, variant: "warning" } }).catch(() => {});
    }
  },
});
