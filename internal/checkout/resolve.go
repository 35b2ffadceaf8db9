package checkout

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	resolveTimeout = 10 * time.Second
	maxListing     = 1 << 20
)

// resolve asks the server which commit a ref stands for, with the ls-refs command of git's protocol version 2. That saves
// starting git when the commit is cached. It returns "" if it cannot tell, and git then finds the commit or the cause.
func resolve(ctx context.Context, transport http.RoundTripper, ref string) string {
	if commit := strings.ToLower(ref); commitID.MatchString(commit) {
		return commit
	}
	candidates := []string{"refs/heads/" + ref, "refs/tags/" + ref, ref}
	if ref == "" {
		candidates = []string{"HEAD"}
	}
	packet := func(text string) string { return fmt.Sprintf("%04x%s\n", len(text)+5, text) }
	body := packet("command=ls-refs") + "0001" + packet("peel")
	for _, name := range candidates {
		body += packet("ref-prefix " + name)
	}
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "/git-upload-pack", strings.NewReader(body+"0000"))
	if err != nil {
		return ""
	}
	request.Header = http.Header{"Content-Type": {"application/x-git-upload-pack-request"}, "Git-Protocol": {"version=2"}, "User-Agent": {"git/sandtrail"}}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	commits, commit := readRefs(io.LimitReader(response.Body, maxListing)), ""
	for _, name := range candidates {
		commit = cmp.Or(commit, commits[name])
	}
	return commit
}

// readRefs returns the commit of each ref in an answer to ls-refs, or nil unless that is whole.
func readRefs(answer io.Reader) map[string]string {
	in, commits := bufio.NewReader(answer), map[string]string{}
	for {
		var head [4]byte
		_, _ = io.ReadFull(in, head[:]) // What it leaves is no number.
		size, err := strconv.ParseUint(string(head[:]), 16, 16)
		if err == nil && size == 0 {
			return commits
		}
		line := make([]byte, max(int(size)-len(head), 0))
		_, readErr := io.ReadFull(in, line)
		words := strings.Fields(string(line))
		if err != nil || readErr != nil || len(words) < 2 {
			return nil
		}
		commits[words[1]] = words[0]
		if peeled, isTag := strings.CutPrefix(words[len(words)-1], "peeled:"); isTag {
			commits[words[1]] = peeled
		}
	}
}
