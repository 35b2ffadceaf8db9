class Leap {
    static boolean isLeap(int year) {
        return year % 4 == 0;
    }
}
