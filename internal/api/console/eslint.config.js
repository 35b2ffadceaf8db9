import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import typescript from "typescript-eslint";

export default defineConfig({
  files: ["static/**/*.js"],
  extends: [js.configs.recommended, typescript.configs.recommendedTypeChecked],
  languageOptions: { parserOptions: { projectService: true } },
  rules: {
    // tsc knows the browser's names.
    "no-undef": "off",
    // Finding control characters is how the console makes them harmless.
    "no-control-regex": "off",
  },
});
