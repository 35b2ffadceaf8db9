package mcp

import (
	"fmt"
	"net/http"
	"slices"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandtrail/sandtrail/job"
)

// These are within what models' providers take.
const (
	maxImages    = 4
	maxImageSize = 3 * job.MiB
)

var imageTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp"}

// images are those that follow an answer's text.
type images struct{ content []sdk.Content }

func (i images) attached() []sdk.Content { return i.content }

// attach adds content to the answer if it is an image, and returns the words that stand for it. For anything else it
// returns "".
func (i *images) attach(content []byte) string {
	switch mediaType := http.DetectContentType(content); {
	case !slices.Contains(imageTypes, mediaType):
		return ""
	case job.Size(len(content)) > maxImageSize:
		return fmt.Sprintf("[an image of %d bytes, left out since the limit is %v]", len(content), maxImageSize)
	case len(i.content) == maxImages:
		return fmt.Sprintf("[an image, left out since an answer has at most %d]", maxImages)
	default:
		i.content = append(i.content, &sdk.ImageContent{Data: content, MIMEType: mediaType})
		return fmt.Sprintf("[image %d, attached]", len(i.content))
	}
}
