// Package images holds the recipes of the runtime images.
package images

import "embed"

// Recipes has a folder with a Dockerfile for each image. A recipe builds on its BASE argument, whose
// default is Debian or another recipe's image.
//
//go:embed */Dockerfile
var Recipes embed.FS
