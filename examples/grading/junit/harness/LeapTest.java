import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import org.junit.jupiter.api.Test;

class LeapTest {
    @Test
    void everyFourthYear() {
        assertTrue(Leap.isLeap(2024));
        assertFalse(Leap.isLeap(2023));
    }

    @Test
    void centuries() {
        assertTrue(Leap.isLeap(2000));
        assertFalse(Leap.isLeap(1900), "1900 is not a leap year");
    }
}
