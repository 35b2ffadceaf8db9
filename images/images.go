// Package images holds the recipes of the runtime images.
package images

import "embed"

// Recipes has a folder for each image, with a Dockerfile and the files that it copies. A recipe builds on Debian or on
// other recipes' images, and writes the name and version of its language to /etc/image-version.
//
//go:embed */*
var Recipes embed.FS
