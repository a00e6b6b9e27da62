package main

import "strings"

// withFlags rewrites the options that a library's message names as the flags
// that set them.
var withFlags = strings.NewReplacer(
	"LoadOptions.AllowOtherEngine", "--allow-other-engine",
	"Options.Device", "--device",
	"Options.Out", "--out",
	"Options.Resample", "--resample",
	"Options.Set", "--set",
).Replace
