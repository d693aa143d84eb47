// Writes the .ser files in this folder: java Samples.java

import java.io.*;
import java.lang.reflect.*;
import java.math.*;
import java.time.*;
import java.util.*;
import java.util.concurrent.*;

public class Samples {
    static class Entity implements Serializable {
        long id = 7;
    }

    static class Order extends Entity {
        String id = "o-1", note = "a\0\ud83d\ude00";
        char grade = '\u00e9';
        Thread.State state = Thread.State.RUNNABLE;
        int[] sizes = {1, 2};
        byte[] raw = {0, -1};
        Order self = this;
        List<Object> related = new ArrayList<>(List.of(this, note));

        private void writeObject(ObjectOutputStream out) throws IOException {
            out.defaultWriteObject();
            out.writeInt(42);
        }
    }

    record Handler(String url) implements InvocationHandler, Serializable {
        public Object invoke(Object proxy, Method method, Object[] args) {
            return null;
        }
    }

    static Object proxy(String url, Class<?>... interfaces) {
        return Proxy.newProxyInstance(Samples.class.getClassLoader(), interfaces, new Handler(url));
    }

    public static void main(String[] args) throws IOException {
        write("order.ser", new Order());

        var list = List.of("a");
        var map = Map.of(1, 2.5);
        var morning = LocalDateTime.of(2024, 2, 29, 9, 30);
        var library = new LinkedHashMap<String, Object[]>();
        library.put("lists", new Object[] {
            list, Set.of("a"), new ArrayList<>(list), new LinkedList<>(list), new ArrayDeque<>(list),
            new LinkedHashSet<>(list), new TreeSet<>(list), new Vector<>(list), new PriorityQueue<>(list),
            new CopyOnWriteArrayList<>(list), Arrays.asList("a"), Collections.singletonList("a"),
            Collections.unmodifiableList(new ArrayList<>(list))});
        library.put("maps", new Object[] {
            map, new HashMap<>(map), new TreeMap<>(map), new Hashtable<>(map), new ConcurrentHashMap<>(map),
            new ConcurrentSkipListMap<>(map), Collections.singletonMap(1, 2.5),
            Collections.synchronizedMap(new HashMap<>(map))});
        library.put("numbers", new Object[] {
            new BigInteger("-123456789012345678901234567890"), BigInteger.ZERO, new BigDecimal("19.90"),
            new BigDecimal("-0.001"), new BigDecimal("12E+3")});
        library.put("texts", new Object[] {
            new Date(1700000000123L), java.sql.Timestamp.from(Instant.ofEpochSecond(1700000000, 123456789)),
            Instant.ofEpochSecond(1700000000, 5), morning.toLocalDate(), LocalTime.of(9, 0),
            morning.plusNanos(15_500_000_000L), morning.atOffset(ZoneOffset.of("-03:30")),
            morning.atZone(ZoneId.of("Europe/Paris")), Duration.ofSeconds(90), Period.of(1, 2, 3),
            new UUID(1, -1), String.class});
        write("library.ser", library);

        Object doubling = "leaf";
        for (int level = 0; level < 30; level++) {
            doubling = new ArrayList<>(List.of(doubling, doubling));
        }
        write("doubling.ser", doubling);

        Class<?>[] both = {List.class, Runnable.class};
        write("proxies.ser", new Object[] {proxy("a", both), proxy("b", both), proxy("a")});
    }

    static void write(String name, Object object) throws IOException {
        try (var out = new ObjectOutputStream(new FileOutputStream(name))) {
            out.writeObject(object);
        }
    }
}
