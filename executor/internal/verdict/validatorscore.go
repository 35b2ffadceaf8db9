package verdict

import (
	"errors"
	"fmt"
	"strings"

	"github.com/sandtrail/sandtrail/job"
)

// The files in which a validator gives a score.
const (
	scoreFile      = "score.txt"
	multiplierFile = "score_multiplier.txt"
)

// HasScore reports whether a validator's feedback, by file name, gives a score.
func HasScore(feedback map[string]string) bool {
	_, scored := feedback[scoreFile]
	_, multiplied := feedback[multiplierFile]
	return scored || multiplied
}

// ValidatorScore returns the score of a test that a validator accepted. unbounded says that the test has no maximum.
// An error is the validator's fault.
func ValidatorScore(t job.Test, feedback map[string]string) (score float64, unbounded bool, err error) {
	_, scored := feedback[scoreFile]
	_, multiplied := feedback[multiplierFile]
	switch {
	case t.Scoring != "" && scored && multiplied:
		return 0, false, errors.New("the validator wrote both " + scoreFile + " and " + multiplierFile)
	case t.Scoring == job.ScoringPassFail && (scored || multiplied):
		return 0, false, errors.New("the validator gave a score for a test that is only passed or failed")
	case t.Scoring == job.ScoringUnbounded && !scored:
		return 0, false, errors.New("the validator wrote no " + scoreFile + " for a test whose score is unbounded")
	case scored && t.Scoring == job.ScoringBounded:
		score, err = readScore(feedback, scoreFile, Worth(t))
		return score, false, err
	case scored:
		score, err = readScore(feedback, scoreFile, 1e15)
		return score, true, err
	case multiplied:
		score, err = readScore(feedback, multiplierFile, 1)
		return score * Worth(t), false, err
	}
	return Worth(t), false, nil
}

func readScore(feedback map[string]string, name string, highest float64) (float64, error) {
	// A maximum such as 100/3 has no exact decimal form, so a validator's may be rounded up.
	const rounding = 1e-6
	text := strings.TrimSpace(feedback[name])
	score, ok := parseNumber(text)
	if !ok || score < 0 || score > highest*(1+rounding) {
		return 0, fmt.Errorf("the validator's %s is not a number from 0 to %g, but %.40q", name, highest, text)
	}
	return min(score, highest), nil
}
