// Package recipes runs the code of docs/recipes.md, a login and a budget, as Examples on three nodes.
// With the build tag e2e the nodes are real ones, on loopback.
//
// The page shows what stands between "// recipe" and "// end", and a test keeps the two equal.
package recipes
