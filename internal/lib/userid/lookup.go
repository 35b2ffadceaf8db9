package userid

import (
	"fmt"
	"os/user"
	"strconv"
	"strings"
)

// Account is a user as /etc/passwd and /etc/group describe it.
type Account struct {
	Name, Home  string
	User, Group int
	// Groups has the further ones.
	Groups []int
}

// Lookup finds a user that is given as NAME or ID, with perhaps :GROUP. Neither an id nor root needs an entry.
func Lookup(given string) (Account, error) {
	name, group, hasGroup := strings.Cut(given, ":")
	found, err := user.Lookup(name)
	if isID(name) {
		if found, err = user.LookupId(name); err != nil {
			found, err = &user.User{Uid: name, Gid: name, Username: name, HomeDir: "/"}, nil
		}
	} else if err != nil && name == "root" {
		found, err = &user.User{Uid: "0", Gid: "0", Username: name, HomeDir: "/root"}, nil
	}
	if err != nil {
		return Account{}, fmt.Errorf("the image has no user %.70q", name)
	}
	groups, _ := found.GroupIds() // Without /etc/group there are none.
	if hasGroup {
		if found.Gid, groups = group, nil; !isID(group) {
			named, err := user.LookupGroup(group)
			if err != nil {
				return Account{}, fmt.Errorf("the image has no group %.70q", group)
			}
			found.Gid = named.Gid
		}
	}
	var ids []int
	for _, text := range append([]string{found.Uid, found.Gid}, groups...) {
		if !isID(text) {
			return Account{}, fmt.Errorf("the user %.70q has an id that is out of range", name)
		}
		id, _ := strconv.Atoi(text)
		ids = append(ids, id)
	}
	return Account{Name: found.Username, Home: found.HomeDir, User: ids[0], Group: ids[1], Groups: ids[2:]}, nil
}

func isID(text string) bool {
	_, err := strconv.ParseUint(text, 10, 31)
	return err == nil
}
