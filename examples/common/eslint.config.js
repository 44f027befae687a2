import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-shadow": "error", "prefer-const": "error" } },
  { ignores: ["sse/page/**"], languageOptions: { globals: globals.node } },
  { files: ["sse/page/**"], languageOptions: { globals: globals.browser } },
];
