// This file keeps Go's tools out of this folder, where node_modules can have Go files.
module sandtrail.invalid/typescript
