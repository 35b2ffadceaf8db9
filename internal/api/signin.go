package api

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/sandtrail/sandtrail/internal/api/apikey"
	"github.com/sandtrail/sandtrail/internal/api/sso"
)

const loginSeconds = 600

func (s *Server) signInRoutes(open *http.ServeMux) {
	enabled := s.SSO != nil && s.Settings.SSO.URL != ""
	open.HandleFunc("GET /auth/methods", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", jsonType)
		fmt.Fprintf(w, "{\"sso\":%t}\n", enabled)
	})
	open.HandleFunc("POST /auth/logout", s.signOut)
	if enabled {
		open.HandleFunc("GET /auth/login", s.beginSignIn)
		open.HandleFunc("GET /auth/callback", s.finishSignIn)
	}
}

// loginCookie ties the provider's answer to the browser that asked. With the prefix __Host-, a preview on a sibling
// domain cannot set it.
func (s *Server) loginCookie(value string, seconds int) *http.Cookie {
	cookie := &http.Cookie{Name: "sandtrail_login", Value: value, Path: "/", MaxAge: seconds, HttpOnly: true, SameSite: http.SameSiteLaxMode} //nolint:gosec // Only loopback lacks TLS.
	if cookie.Secure = strings.HasPrefix(s.Settings.SSO.URL, "https:"); cookie.Secure {
		cookie.Name = "__Host-" + cookie.Name
	}
	return cookie
}

func (s *Server) beginSignIn(w http.ResponseWriter, r *http.Request) {
	login, page, err := s.SSO.Begin(r.Context(), r.URL.Query().Get("tenant"))
	if err != nil {
		s.redirectToConsole(w, r, "", err)
		return
	}
	text, _ := json.Marshal(login)
	http.SetCookie(w, s.loginCookie(base64.RawURLEncoding.EncodeToString(text), loginSeconds))
	w.Header().Set("Cache-Control", "no-store")
	http.Redirect(w, r, page, http.StatusFound)
}

func (s *Server) finishSignIn(w http.ResponseWriter, r *http.Request) {
	token, err := s.redeemLogin(r)
	http.SetCookie(w, s.loginCookie("", -1))
	s.redirectToConsole(w, r, token, err)
}

func (s *Server) redeemLogin(r *http.Request) (token string, err error) {
	var login sso.Login
	if cookie, err := r.Cookie(s.loginCookie("", 0).Name); err == nil {
		text, _ := base64.RawURLEncoding.DecodeString(cookie.Value)
		_ = json.Unmarshal(text, &login) // A damaged cookie has no state.
	}
	answer := r.URL.Query()
	switch {
	case login.State == "" || login.State != answer.Get("state"):
		return "", fmt.Errorf("%w: this browser did not begin the sign-in, or did so over ten minutes ago", sso.ErrRefused)
	case answer.Has("error"):
		return "", fmt.Errorf("%w: the provider says: %.200s", sso.ErrRefused, cmp.Or(answer.Get("error_description"), answer.Get("error")))
	case !s.auth.unknownKeyLimiter(r).Allow():
		return "", fmt.Errorf("%w: too many sign-ins have come from this address", sso.ErrRefused)
	}
	key, err := s.SSO.Finish(r.Context(), login, answer.Get("code"))
	if err == nil {
		key, token, err = apikey.New(key)
	}
	if err != nil {
		return "", err
	}
	return token, s.Store.AddSignIn(r.Context(), key, apikey.DigestOf(token))
}

// redirectToConsole puts the outcome in the fragment, which a browser sends to no server.
func (s *Server) redirectToConsole(w http.ResponseWriter, r *http.Request, token string, err error) {
	outcome := "token=" + token
	if errors.Is(err, sso.ErrRefused) {
		outcome = "sso_error=" + url.PathEscape(err.Error())
	} else if err != nil {
		s.Logger.Error("single sign-on failed", "error", err)
		outcome = "sso_error=" + url.PathEscape("single sign-on failed; the server's log has the cause")
	}
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Referrer-Policy", "no-referrer")
	http.Redirect(w, r, strings.TrimRight(s.Settings.SSO.URL, "/")+"/console/#"+outcome, http.StatusFound)
}

// signOut revokes the request's key if single sign-on made it. Any other key stays valid, since others may use it too.
func (s *Server) signOut(w http.ResponseWriter, r *http.Request) {
	s.serveCall(w, r, func(c *call) error {
		c.operation = "sign-out"
		if err := c.authenticate(bearerToken(r)); err != nil {
			return err
		}
		return c.noContent(s.Store.RevokeSignIn(c.request.Context(), c.digest))
	})
}

// signInBearer makes a key of a token that the provider signed, so that its use is on the record like that of any key.
func (s *Server) signInBearer(ctx context.Context, token string) error {
	key, err := s.SSO.Check(ctx, token)
	if errors.Is(err, sso.ErrRefused) {
		return newProblem(http.StatusUnauthorized, "bad_key", "%v", err)
	} else if err == nil {
		key, _, err = apikey.New(key)
	}
	if err != nil {
		return err
	}
	return s.Store.AddSignIn(ctx, key, apikey.DigestOf(token))
}
