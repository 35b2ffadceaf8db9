package timespan

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var periodPattern = regexp.MustCompile(`^(\d{1,9}) ?([a-z]+)$`)

// Period is a length of time by the calendar. Parsing sets one of its fields.
type Period struct {
	Months, Days int
	Duration     time.Duration
}

// Before returns the time that long before t.
func (p Period) Before(t time.Time) time.Time {
	return t.AddDate(0, -p.Months, -p.Days).Add(-p.Duration)
}

func (p Period) String() (text string) {
	if p.Months%12 != 0 {
		text = fmt.Sprint(p.Months, "mo")
	} else if p.Months != 0 {
		text = fmt.Sprint(p.Months/12, "y")
	}
	if p.Days != 0 {
		text += fmt.Sprint(p.Days, "d")
	}
	if p.Duration != 0 || text == "" {
		text += strings.Replace(p.Duration.String(), "h0m0s", "h", 1)
	}
	return text
}

// MarshalText writes what UnmarshalText reads.
func (p Period) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads a period such as "7d" or "6 months".
func (p *Period) UnmarshalText(text []byte) (err error) {
	*p, err = parsePeriod(strings.ToLower(strings.TrimSpace(string(text))))
	return err
}

func parsePeriod(text string) (Period, error) {
	if match := periodPattern.FindStringSubmatch(text); match != nil {
		n, _ := strconv.Atoi(match[1])
		switch match[2] {
		case "d", "day", "days":
			return Period{Days: n}, nil
		case "w", "week", "weeks":
			return Period{Days: 7 * n}, nil
		case "mo", "month", "months":
			return Period{Months: n}, nil
		case "y", "year", "years":
			return Period{Months: 12 * n}, nil
		case "hour", "hours":
			text = match[1] + "h"
		case "min", "minute", "minutes":
			text = match[1] + "m"
		case "second", "seconds":
			text = match[1] + "s"
		case "m":
			return Period{}, fmt.Errorf("%s could be minutes or months; write %smin or %smo", text, match[1], match[1])
		}
	}
	age, err := time.ParseDuration(strings.ReplaceAll(text, " ", ""))
	if err != nil || age < 0 {
		return Period{}, fmt.Errorf("%.40q is not an age such as 12h, 90d, 6mo or 7y", text)
	}
	return Period{Duration: age}, nil
}
