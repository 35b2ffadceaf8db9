// Fails when openapi.json has a route, a field or a type that the installed declarations lack, or the reverse.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname } from "node:path";
import { test } from "node:test";

import ts from "typescript";

import { variable } from "./fixtures.js";

interface Schema {
  type?: string | string[];
  $ref?: string;
  required?: string[];
  properties: Record<string, Schema>;
}

const read = (path: string) => readFileSync(`${variable("TEST_CHECKOUT")}/${path}`, "utf8");
const spec = JSON.parse(read("openapi.json")) as { paths: Record<string, object>; components: { schemas: Partial<Record<string, Schema>> } };
const schemaNames: Partial<Record<string, string>> = {
  BatchProgress: "Progress",
  JobEvent: "Event",
  JobSpec: "Job",
  JobSummary: "Summary",
  StoredContent: "Blob",
  WebhookTry: "WebhookOutcome",
  WorkspaceInfo: "Workspace",
  WorkspaceOptions: "WorkspaceSpec",
};

const dist = dirname(createRequire(import.meta.url).resolve("sandtrail"));
const program = ts.createProgram([`${dist}/index.d.ts`], { lib: ["lib.es2023.d.ts"], types: ["node"], strictNullChecks: true });
const checker = program.getTypeChecker();
const statements = (module: string) => program.getSourceFile(`${dist}/${module}.d.ts`)?.statements ?? assert.fail(`there is no ${module}.d.ts`);

function jsonTypes(type: ts.Type): string[] {
  if (type.isUnion()) return type.types.flatMap(jsonTypes);
  if (type.flags & ts.TypeFlags.StringLike) return ["string"];
  if (type.flags & ts.TypeFlags.NumberLike) return ["number", "integer"];
  if (type.flags & ts.TypeFlags.BooleanLike) return ["boolean"];
  if (type.flags & (ts.TypeFlags.Null | ts.TypeFlags.Undefined)) return [];
  return [checker.isArrayType(type) ? "array" : "object"];
}

test("routes", () => {
  const unsupported = new RegExp(`^(${read("sdk/unsupported-routes.txt").trim().split("\n").slice(1).join("|")})$`);
  const routes = Object.entries(spec.paths).flatMap(([path, item]) => Object.keys(item).map((method) => `${method.toUpperCase()} ${path}`));
  const alias = statements("request").filter(ts.isTypeAliasDeclaration).find(({ name }) => name.text === "Route") ?? assert.fail("no Route");
  const used = (checker.getTypeAtLocation(alias) as ts.UnionType).types.map((type) => (type as ts.StringLiteralType).value);
  assert.deepEqual(used.filter((route) => !routes.includes(route)), []);
  assert.deepEqual(routes.filter((route) => !used.includes(route) && !unsupported.test(route)), []);
});

for (const module of ["inputs", "models"]) {
  for (const declaration of statements(module).filter(ts.isInterfaceDeclaration)) {
    const name = declaration.name.text;
    if (["Abortable", "JobOptions", "Program"].includes(name)) continue;
    test(`the fields of ${name}`, () => {
      const schema = spec.components.schemas[schemaNames[name] ?? name] ?? assert.fail("openapi.json has no such schema");
      const fields = new Map(checker.getTypeAtLocation(declaration).getProperties().map((field) => [field.name, field]));
      // One field holds a content in any form.
      const fieldFor = (property: string) => (fields.has(property) ? property : property.replace(/_base64$|_blob$/, "").replace(/_blobs$/, "s"));
      const properties = Object.keys(schema.properties).filter((property) => name !== "WorkspaceOptions" || !["name", "from"].includes(property));
      assert.deepEqual(new Set(fields.keys()), new Set(properties.map(fieldFor)));
      for (const [property, field] of fields) {
        // Decoding makes these two.
        if (`${name}.${property}` === "JobEvent.data" || `${name}.${property}` === "Result.files") continue;
        const { $ref, type } = schema.properties[property];
        const declared = $ref ? "object" : [type].flat()[0];
        if (declared) assert.ok(jsonTypes(checker.getTypeOfSymbol(field)).includes(declared), `${property} should be of the type ${declared}`);
        assert.equal(!(field.flags & ts.SymbolFlags.Optional), schema.required?.includes(property) ?? false, `whether ${property} is required`);
      }
    });
  }
}
